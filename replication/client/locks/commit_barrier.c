#include "replication/client/locks/commit_barrier.h"

#include "replication/client/appender.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/node/internal.h"

/* Whatever the verdict, the lines are now either committed or lost with their leader. */
static void on_reply(struct request *request, const struct message *reply)
{
    (void)reply;
    struct barrier *barrier = CONTAINER_OF(request, struct barrier, request);
    barrier->done(barrier);
}

static bool delivered(const struct wait *wait)
{
    const struct barrier *barrier = CONTAINER_OF(wait, const struct barrier, wait);
    const struct parcel *oldest = barrier->local->partition.producer.queue;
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
    struct barrier *barrier = CONTAINER_OF(wait, struct barrier, wait);
    struct local *local = barrier->local;
    const struct producer *producer = &local->partition.producer;
    if (rc == 0 && must_ask_leader(producer)) {
        barrier->request = (struct request){
            .local = local,
            .message = {.type = MESSAGE_SYNC, .request = {.point = producer->uncommitted}},
            .deadline_ms = NEVER,
            .patience_ms = NEVER,
            .done = on_reply,
        };
        request_start(&barrier->request);
    } else {
        barrier->done(barrier);
    }
    local_release(local);
}

bool barrier_start(struct barrier *barrier, struct node *node, uint64_t lineage)
{
    const struct meta_file *file = lineage_live(node->metadata, lineage);
    struct local *local = file ? local_find(node, file->partition->id) : NULL;
    if (!local)
        return false;

    const struct producer *producer = &local->partition.producer;
    barrier->serial = 0;
    for (const struct parcel *parcel = producer->queue; parcel; parcel = parcel->next) {
        if (parcel->appender->lineage == lineage)
            barrier->serial = parcel->serial;
    }
    if (!barrier->serial && !must_ask_leader(producer))
        return false;

    local_hold(local);
    barrier->local = local;
    barrier->wait = (struct wait){.deadline_ms = NEVER, .over = delivered, .done = on_delivered};
    wait_start(node, &barrier->wait);
    return true;
}
