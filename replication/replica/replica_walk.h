/* A long read of a replica that leaves the loop to others. It reads as any reader does, so workers
 * wait for the disk, and it rests after each turn's work. scrub.c and replica_digest.c say what it
 * reads. */
#pragma once

#include "replication/log/log.h"
#include "replication/runtime/wait.h"
#include "replication/wire/message.h"
#include "replication/wire/verification.h"

struct replica;

enum { WALK_DONE = 1 };

/* The owner fills in the fields down to `rest`, and zeroes the others. */
struct replica_walk {
    struct replica *replica;

    /* Work is weighed in bytes read. A journal entry and the overhead of a read count as some. */
    uint64_t turn_weight;

    /* Reads the next piece. Returns 0 to go on, -EAGAIN to wait for the disk or a repair, WALK_DONE
     * or an error. */
    int (*next)(struct replica_walk *walk);

    /* `rc` is WALK_DONE, that error, or -EIO if the log is closed. It may free the walk. */
    void (*end)(struct replica_walk *walk, int rc);

    /* After each turn: for how many milliseconds to rest. If this is NULL, for one. */
    uint64_t (*rest)(struct replica_walk *walk);

    uint64_t weight; /* Of all its work so far. */
    uint64_t rested_weight; /* What that was at its last rest. */
    bool prefetched;
    bool repairing; /* Its owner has begun a repair, which it waits for too. */
    struct wait wait;
};

/* It holds the partition until it has ended, which is never within this call. */
void replica_walk_start(struct replica_walk *walk);

/* For next(): log_walk_next() and log_read(). */
int replica_walk_entry(struct replica_walk *walk, struct log_walk *place, struct batch *batch,
                       struct damage *damage);
int replica_walk_bytes(struct replica_walk *walk, uint64_t file, uint64_t position, size_t size,
                       struct slice *bytes, struct damage *damage);

/* For end(): answers the MESSAGE_VERIFY for which the walk was made. -EAGAIN has it sent
 * again. */
void replica_walk_reply(const struct replica_walk *walk, int rc, node_id requester,
                        uint64_t request_id, struct verification *answer);
