/* The controller tells its quorum which nodes should vote, as the membership in the metadata has
 * it. node/members.c calls this. */
#pragma once

struct controller;

/* On the controller: posts the plan if it has changed. */
void voter_plan_review(struct controller *controller);

/* The controller has changed, and a quorum that takes the lead needs the plan afresh. */
void voter_plan_forget(struct controller *controller);
