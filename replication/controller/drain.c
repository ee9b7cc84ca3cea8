/* On the controller: moves the replicas off leaving nodes, a few partitions at a time.
 *
 * It only names the partitions. Where each goes is chosen as the command is applied, so that the
 * choice sees the moves before it. A move that copies nothing, because it waits for a node that is
 * down, does not count, and so holds up no other. */
#include "replication/controller/drain.h"

#include "replication/controller/controller.h"
#include "replication/metadata/move.h"

/* Each search goes through all partitions. */
enum { SEARCH_GAP_MS = 20 };

static void on_proposal_end(struct call *call, int rc)
{
    (void)rc; /* The next search sees what became of it. */
    struct drain *drain = CONTAINER_OF(call, struct drain_proposal, call)->drain;
    assert(drain->pending > 0);
    drain->pending--;
}

static void propose(struct controller *controller, uint32_t partition)
{
    struct drain *drain = &controller->drain;
    assert(drain->pending < MOVES_AT_ONCE);
    struct drain_proposal *proposal = &drain->proposals[drain->pending++];
    *proposal = (struct drain_proposal){.call = {.done = on_proposal_end}, .drain = drain};
    struct command command = {.type = COMMAND_DRAIN, .partition = partition};
    proposals_submit(controller->runtime, &command, &proposal->call);
}

static void search(struct controller *controller)
{
    const struct metadata *metadata = controller->runtime->metadata;
    uint32_t copying = 0;
    for (const struct meta_partition *each = metadata->partitions; each; each = each->by_id.next)
        copying += move_copying(metadata, &each->leadership);

    /* Giving a new target to a move that is copying already does not add to the count. */
    for (const struct meta_partition *each = metadata->partitions;
         each && controller->drain.pending < MOVES_AT_ONCE; each = each->by_id.next) {
        struct placement target;
        bool counted = move_copying(metadata, &each->leadership);
        if ((counted || copying < MOVES_AT_ONCE) &&
            move_plan_drain(metadata, &each->leadership, &target)) {
            propose(controller, each->id);
            copying += !counted;
        }
    }
}

uint64_t drain_step(struct controller *controller)
{
    struct runtime *runtime = controller->runtime;
    struct drain *drain = &controller->drain;
    if (!runtime->metadata->leaving || !runtime_is_controller(runtime) ||
        !runtime->host.registered || runtime->phase != PHASE_RUNNING || drain->pending ||
        drain->searched_index == runtime->metadata->index)
        return NEVER;
    if (runtime_now(runtime) < drain->search_ms)
        return drain->search_ms;

    drain->searched_index = runtime->metadata->index;
    drain->search_ms = runtime_now(runtime) + SEARCH_GAP_MS;
    search(controller);
    return NEVER;
}
