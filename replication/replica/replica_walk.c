#include "replication/replica/replica_walk.h"

#include "replication/replica/repair.h"
#include "replication/replica/replica.h"

enum {
    WAIT_MS_MAX = 30000, /* For the disk, or for a repair. */
    ENTRY_WEIGHT = 512,
    READ_WEIGHT = 8 * KIB,
};

/* Whether the next read is of bytes that a worker has just fetched. */
static bool may_block(const struct replica_walk *walk)
{
    return walk->prefetched && !log_prefetching(walk->replica->partition->log);
}

static int weigh(struct replica_walk *walk, int rc, uint64_t weight)
{
    walk->weight += rc == -EAGAIN ? 0 : weight;
    return rc;
}

int replica_walk_entry(struct replica_walk *walk, struct log_walk *place, struct batch *batch,
                       struct damage *damage)
{
    int rc = log_walk_next(walk->replica->partition->log, place, may_block(walk), batch, damage);
    return weigh(walk, rc, ENTRY_WEIGHT);
}

int replica_walk_bytes(struct replica_walk *walk, uint64_t file, uint64_t position, size_t size,
                       struct slice *bytes, struct damage *damage)
{
    struct log *log = walk->replica->partition->log;
    int rc = log_read(log, file, position, size, may_block(walk), bytes, damage);
    return weigh(walk, rc, READ_WEIGHT + bytes->size);
}

static bool log_ready(const struct wait *wait)
{
    const struct replica_walk *walk = CONTAINER_OF(wait, struct replica_walk, wait);
    const struct replica *replica = walk->replica;
    bool repairing = walk->repairing && (repair_worth_waiting(replica) || repair_pending(replica));
    return !replica_readable(replica) || !(log_prefetching(replica->partition->log) || repairing);
}

static void take_turn(struct wait *wait, int rc);

static void pause_until(struct replica_walk *walk, bool (*over)(const struct wait *),
                        uint64_t limit_ms)
{
    struct runtime *runtime = walk->replica->runtime;
    walk->wait = (struct wait){
        .deadline_ms = runtime_now(runtime) + limit_ms, .over = over, .done = take_turn};
    wait_start(runtime, &walk->wait);
}

static void take_turn(struct wait *wait, int rc)
{
    struct replica_walk *walk = CONTAINER_OF(wait, struct replica_walk, wait);
    struct local_partition *local = walk->replica->local;
    rc = replica_readable(walk->replica) ? 0 : -EIO;
    while (rc == 0 && walk->weight < walk->rested_weight + walk->turn_weight) {
        rc = walk->next(walk);
        walk->prefetched = rc == -EAGAIN;
    }

    if (rc == -EAGAIN) {
        pause_until(walk, log_ready, WAIT_MS_MAX);
    } else if (rc == 0) {
        walk->rested_weight = walk->weight;
        pause_until(walk, NULL, walk->rest ? walk->rest(walk) : 1);
    } else {
        walk->end(walk, rc);
        local_partition_release(local);
    }
}

void replica_walk_start(struct replica_walk *walk)
{
    local_partition_hold(walk->replica->local);
    pause_until(walk, log_ready, WAIT_MS_MAX);
}

void replica_walk_reply(const struct replica_walk *walk, int rc, node_id requester,
                        uint64_t request_id, struct verification *answer)
{
    struct buffer payload = {0};
    struct codec codec = codec_encoder(&payload);
    enum error_code error = ERROR_NONE;
    if (rc == WALK_DONE)
        verification_code(&codec, answer);
    else
        error = rc == -EAGAIN ? ERROR_RETRY : ERROR_LACKING;
    struct message reply = {
        .type = MESSAGE_REPLY,
        .reply = {.id = request_id, .error = error},
        .payload = buffer_slice(&payload),
    };
    partition_send(walk->replica->partition, requester, &reply);
    buffer_free(&payload);
}
