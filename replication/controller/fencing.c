#include "replication/controller/fencing.h"

#include "replication/controller/controller.h"

static void on_node_state_set(struct call *call, int rc)
{
    (void)rc;
    struct fencing_proposal *proposal = CONTAINER_OF(call, struct fencing_proposal, call);
    peers_review_soon(proposal->runtime);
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
    proposal->runtime = runtime;
    proposals_submit(runtime, &command, call_begin(&proposal->call, on_node_state_set));
}

void fencing_review(struct controller *controller, node_id id)
{
    struct runtime *runtime = controller->runtime;
    assert(id >= 1 && id <= NODES_MAX);
    struct fencing_proposal *proposal = &controller->fencing.proposals[id];
    if (runtime->controller == runtime->host.self && runtime->host.registered &&
        runtime->metadata->nodes[id])
        propose_state(controller, id);
    else if (proposal->call.pending)
        call_interrupt(&proposal->call); /* The next controller decides for itself. */
}
