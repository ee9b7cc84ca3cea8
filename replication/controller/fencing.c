#include "replication/controller/fencing.h"

#include "replication/controller/controller.h"

static void on_node_state_set(struct call *call, int rc)
{
    (void)rc;
    struct fencing_proposal *proposal = CONTAINER_OF(call, struct fencing_proposal, call);
    peers_review_soon(proposal->runtime);
}

static void on_grace_due(struct timer *timer)
{
    peers_review_soon(CONTAINER_OF(timer, struct fencing_proposal, grace)->runtime);
}

static void time_grace(struct fencing_proposal *proposal, const struct meta_node *meta)
{
    struct runtime *runtime = proposal->runtime;
    uint64_t index = meta ? meta->grace_index : 0;
    if (index == proposal->grace_index)
        return;
    proposal->grace_index = index;
    timer_set(&runtime->timers, &proposal->grace,
              index ? runtime_now(runtime) + meta->lock_grace_ms : NEVER, on_grace_due);
}

static void propose_end_of_grace(struct fencing_proposal *proposal, node_id id)
{
    struct runtime *runtime = proposal->runtime;
    if (proposal->call.pending || !proposal->grace_index ||
        timer_due_ms(&runtime->timers, &proposal->grace) != NEVER)
        return;
    struct command command = {
        .type = COMMAND_END_GRACE, .node = id, .grace_index = proposal->grace_index};
    proposals_submit(runtime, &command, call_begin(&proposal->call, on_node_state_set));
}

static void propose_state(struct controller *controller, node_id id)
{
    struct runtime *runtime = controller->runtime;
    struct fencing_proposal *proposal = &controller->fencing.proposals[id];
    const struct peer *peer = &runtime->peers[id];
    const struct meta_node *meta = runtime->metadata->nodes[id];
    bool own = id == runtime->host.self;

    /* A process that has restarted is not unfenced here. It becomes live by registering. */
    bool same_incarnation = own || peer->incarnation == meta->incarnation;
    bool healthy = peers_answering(runtime, id) && !data_lanes_at_fault(runtime, id) &&
                   !(own ? peers_self_stalled(runtime) : same_incarnation && peer->stalled);
    bool fence = meta->state == NODE_LIVE && !healthy;
    bool unfence = meta->state == NODE_FENCED && healthy && same_incarnation &&
                   (own || peer->linked[LANE_CONTROL]);
    if (proposal->call.pending || !(fence || unfence))
        return;

    struct command command = {
        .type = COMMAND_SET_NODE_STATE,
        .node = id,
        .node_incarnation = meta->incarnation,
        .state = fence ? NODE_FENCED : NODE_LIVE,
    };
    proposals_submit(runtime, &command, call_begin(&proposal->call, on_node_state_set));
}

void fencing_review(struct controller *controller, node_id id)
{
    struct runtime *runtime = controller->runtime;
    assert(id >= 1 && id <= NODES_MAX);
    struct fencing_proposal *proposal = &controller->fencing.proposals[id];
    proposal->runtime = runtime;
    time_grace(proposal, runtime->metadata->nodes[id]);
    if (runtime_is_controller(runtime) && runtime->host.registered &&
        runtime->metadata->nodes[id]) {
        propose_state(controller, id);
        propose_end_of_grace(proposal, id);
    } else if (proposal->call.pending) {
        call_interrupt(&proposal->call); /* The next controller decides for itself. */
    }
}
