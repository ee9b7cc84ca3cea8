#include "replication/client/locks/commit_barrier.h"

#include "replication/client/client_partition.h"
#include "replication/metadata/rotation_chain.h"

/* Whatever the reply says, the lines are now either committed or lost with their leader. */
static void on_reply(struct rpc *rpc, const struct message *reply)
{
    (void)reply;
    struct commit_barrier *barrier = CONTAINER_OF(rpc, struct commit_barrier, rpc);
    barrier->done(barrier);
}

/* An empty queue is not always enough. Under acks=1 a batch is acknowledged before HW has passed
 * it. And a batch whose write has timed out may still be on its way, though it cannot arrive after
 * a later RPC. */
static bool must_ask_leader(const struct producer *producer)
{
    return producer->uncommitted.end || producer->doubtful_sequence;
}

static void on_spool_passed(struct call *call, int rc)
{
    (void)rc;
    struct commit_barrier *barrier = CONTAINER_OF(call, struct commit_barrier, spooled);
    struct client_partition *partition = barrier->partition;
    const struct producer *producer = &partition->producer;
    if (!partition->runtime->closing && must_ask_leader(producer)) {
        barrier->rpc = (struct rpc){
            .local = partition->local,
            .message = {.type = MESSAGE_SYNC, .request = {.point = producer->uncommitted}},
            .deadline_ms = NEVER,
            .outage_timeout_ms = NEVER,
            .done = on_reply,
        };
        rpc_start(&barrier->rpc);
    } else {
        barrier->done(barrier);
    }
    local_partition_release(partition->local);
}

static void on_delivered(struct wait *wait, int rc)
{
    (void)rc;
    struct commit_barrier *barrier = CONTAINER_OF(wait, struct commit_barrier, delivery.wait);
    struct client_partition *partition = barrier->partition;
    if (barrier->delivery.entry.key)
        multimap_remove(&partition->producer.delivery_waits, &barrier->delivery.entry);
    spool_await(partition->client, partition->protocol->id, barrier->chain, SPOOL_FOR_GOOD,
                call_begin(&barrier->spooled, on_spool_passed));
}

bool commit_barrier_start(struct commit_barrier *barrier, struct client *client, uint64_t chain)
{
    const struct meta_file *file = rotation_chain_live(client->runtime->metadata, chain);
    struct client_partition *partition =
        file ? client_partition_find(client, file->partition->id) : NULL;
    if (!partition)
        return false;

    struct producer *producer = &partition->producer;
    uint64_t serial = 0;
    for (const struct producer_batch *batch = producer->queue; batch; batch = batch->next) {
        if (batch->chain == chain)
            serial = batch->serial;
    }
    if (!serial && !spool_holds(client, partition->protocol->id, chain) &&
        !must_ask_leader(producer))
        return false;

    local_partition_hold(partition->local);
    barrier->partition = partition;
    barrier->chain = chain;
    barrier->delivery =
        (struct delivery_wait){.wait = {.deadline_ms = NEVER, .done = on_delivered}};
    wait_start(client->runtime, &barrier->delivery.wait);
    if (serial)
        multimap_add(&producer->delivery_waits, &barrier->delivery.entry, serial);
    else
        wait_finish(&barrier->delivery.wait);
    return true;
}
