/* One fetch for all of a partition's readers at the same position; fetcher.c joins it. It reads
 * this node's log as far as that goes, and otherwise asks the leader. While it waits for new
 * records it tries both, and the first to have some wins. */
#pragma once

#include "replication/partition/fetch_local.h"
#include "replication/runtime/rpc.h"

struct client_partition;

struct shared_fetch {
    struct fetch_request fetch;
    bool ended; /* From then on, `rc` and `result` do not change. */
    int rc; /* 0, -ESTALE (its file was removed), -EBADMSG, or -EIO (no leader answers). */
    struct fetch_result result;
    bool unconfirmed; /* No leader answered a seek, so this node's own HW stands in. */
    bool outdated; /* A reader has found that a file in the result was removed. */

    /* Private. */
    struct shared_fetch *prev, *next;
    struct client_partition *partition;
    uint32_t references; /* One for each join. It is freed at 0. */
    int32_t unclean_epoch; /* The partition's, when it began. */
    struct local_fetch local_fetch;
    bool local_damaged; /* This node's own copy is damaged. */
    bool watching; /* Its last RPC was for HW alone, */
    bool watched; /* and has been answered. */
    bool asking; /* Exactly while `rpc` is under way. Never once it has ended. */
    struct rpc rpc;
    struct buffer payload;
};

/* Begins a fetch, or shares one that gives the same result. None of these calls back into a
 * reader. */
struct shared_fetch *shared_fetch_join(struct client_partition *partition,
                                       const struct fetch_request *fetch);
void shared_fetch_leave(struct shared_fetch *shared);

/* Does what can be done now. */
void shared_fetch_advance(struct shared_fetch *shared);
void shared_fetches_step(struct client_partition *partition);
