#include "replication/client/locks/commit_barrier.h"

#include "replication/client/appender.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/node/internal.h"

/* Whatever the verdict, the lines are now either committed or lost with their leader. */
static void on_reply(struct rpc *request, const struct message *reply)
{
    (void)reply;
    struct commit_barrier *barrier = CONTAINER_OF(request, struct commit_barrier, request);
    barrier->done(barrier);
}

static bool delivered(const struct wait *wait)
{
    const struct commit_barrier *barrier = CONTAINER_OF(wait, const struct commit_barrier, wait);
    const struct producer_batch *oldest = barrier->local->producer.queue;
    return !oldest || oldest->serial > barrier->serial;
}

/* Under acks=1 a batch is acknowledged before HW has passed it. And one whose write has timed out
 * may still be on its way, but cannot arrive after a request that follows it. */
static bool must_ask_leader(const struct producer *producer)
{
    return producer->uncommitted.end || producer->doubtful_sequence;
}

static void on_delivered(struct wait *wait, int rc)
{
    struct commit_barrier *barrier = CONTAINER_OF(wait, struct commit_barrier, wait);
    struct local *local = barrier->local;
    const struct producer *producer = &local->producer;
    if (rc == 0 && must_ask_leader(producer)) {
        barrier->request = (struct rpc){
            .local = local,
            .message = {.type = MESSAGE_SYNC, .request = {.point = producer->uncommitted}},
            .deadline_ms = NEVER,
            .outage_timeout_ms = NEVER,
            .done = on_reply,
        };
        rpc_start(&barrier->request);
    } else {
        barrier->done(barrier);
    }
    local_release(local);
}

bool commit_barrier_start(struct commit_barrier *barrier, struct node *node, uint64_t chain)
{
    const struct meta_file *file = rotation_chain_live(node->metadata, chain);
    struct local *local = file ? local_find(node, file->partition->id) : NULL;
    if (!local)
        return false;

    const struct producer *producer = &local->producer;
    barrier->serial = 0;
    for (const struct producer_batch *batch = producer->queue; batch; batch = batch->next) {
        if (batch->appender->chain == chain)
            barrier->serial = batch->serial;
    }
    if (!barrier->serial && !must_ask_leader(producer))
        return false;

    local_hold(local);
    barrier->local = local;
    barrier->wait = (struct wait){.deadline_ms = NEVER, .over = delivered, .done = on_delivered};
    wait_start(node, &barrier->wait);
    return true;
}
