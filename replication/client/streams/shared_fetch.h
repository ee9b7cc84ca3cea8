/* One fetch for all of a partition's readers at the same position; fetcher.c joins it. It reads
 * this node's log as far as that goes, and otherwise asks the leader. While it waits for new
 * records it tries both, and the first to have some wins. */
#pragma once

#include "replication/partition/fetch_local.h"
#include "replication/runtime/rpc.h"

struct client_partition;

/* A reader's place among those that await a fetch. When that ends, it joins the streams' `due`. */
struct fetch_listener {
    struct fetch_listener *prev, *next;
    struct fetch_listener *due_prev, *due_next; /* due_prev is NULL unless it is on that list. */
};

/* What makes two requests the same. It has no padding, since it is hashed. */
struct fetch_key {
    uint64_t id;
    uint64_t end;
    int32_t epoch;
    uint16_t kind;
    uint16_t chain;
};

struct shared_fetch {
    struct fetch_request fetch;
    bool ended; /* From then on, `rc` and `result` do not change. */
    int rc; /* 0, -ESTALE (its file was removed), -EBADMSG, or -EIO (no leader answers). */
    struct fetch_result result;
    bool unconfirmed; /* No leader answered a seek, so this node's own HW stands in. */
    bool outdated; /* A reader has found that a file in the result was removed. */

    /* Private. */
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

    /* Until it ends. */
    struct fetch_listener *listeners;
    struct fetch_waiter waiter;

    bool listed; /* In the streams' `shared_fetches`. */
    struct fetch_key key;
    UT_hash_handle hh;
};

/* Begins a fetch, or shares one that gives the same result. None of these calls back into a
 * reader. */
struct shared_fetch *shared_fetch_join(struct client_partition *partition,
                                       const struct fetch_request *fetch,
                                       struct fetch_listener *listener);
void shared_fetch_leave(struct shared_fetch *shared, struct fetch_listener *listener);

/* Has its reader served in the next step. */
void fetch_listener_wake(struct client_partition *partition, struct fetch_listener *listener);

/* Does what can be done now. */
void shared_fetch_advance(struct shared_fetch *shared);
void shared_fetches_step(struct client_partition *partition);
