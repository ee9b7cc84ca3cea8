/* The controller works out from the metadata which nodes should vote, and tells its quorum, which
 * changes Raft's configuration to match. node/members.c calls this. */
#pragma once

struct controller;

/* On the controller: posts the plan if it has changed, or the voters have. */
void voter_plan_review(struct controller *controller);

/* The controller has changed, and a quorum that takes the lead needs the plan afresh. */
void voter_plan_forget(struct controller *controller);
