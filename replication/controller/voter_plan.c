#include "replication/controller/voter_plan.h"

#include <string.h>

#include "replication/controller/controller.h"
#include "replication/metadata/membership.h"

void voter_plan_review(struct controller *controller)
{
    struct quorum_event event = {
        .kind = QUORUM_PLAN,
        .index = controller->runtime->metadata->index,
        .plan = membership_plan(controller->runtime->metadata),
    };
    if (memcmp(&event.plan, &controller->voter_plan, sizeof event.plan) == 0)
        return;
    controller->voter_plan = event.plan;
    controller->quorum.post(controller->quorum.context, &event);
}

void voter_plan_forget(struct controller *controller)
{
    controller->voter_plan = (struct quorum_plan){0};
}
