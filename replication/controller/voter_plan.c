#include "replication/controller/voter_plan.h"

#include <string.h>

#include "replication/controller/controller.h"
#include "replication/metadata/membership.h"

void voter_plan_review(struct controller *controller)
{
    const struct metadata *metadata = controller->runtime->metadata;
    struct quorum_event event = {
        .kind = QUORUM_PLAN,
        .index = metadata->index,
        .plan = membership_plan(metadata),
    };
    if (memcmp(&event.plan, &controller->voter_plan, sizeof event.plan) == 0 &&
        metadata->voters == controller->plan_voters)
        return;
    controller->plan_voters = metadata->voters;
    controller->voter_plan = event.plan;
    controller->quorum.post(controller->quorum.context, &event);
}

void voter_plan_forget(struct controller *controller)
{
    controller->voter_plan = (struct quorum_plan){0};
}
