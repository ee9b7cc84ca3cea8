#include "replication/runtime/proposal_group.h"

#include "replication/runtime/proposals.h"

struct member {
    struct call call;
    struct proposal_group *group;
};

static void on_outcome(struct call *call, int rc)
{
    (void)rc; /* The metadata shows what has taken effect. */
    struct member *member = CONTAINER_OF(call, struct member, call);
    struct proposal_group *group = member->group;
    free(member);
    if (--group->count == 0)
        call_finish(&group->call, 0);
}

void proposal_group_add(struct runtime *runtime, struct proposal_group *group,
                        const struct command *command)
{
    assert(group->call.pending);
    struct member *member = memory_zeroed(sizeof *member);
    member->group = group;
    group->count++;
    proposals_submit(runtime, command, call_begin(&member->call, on_outcome));
}
