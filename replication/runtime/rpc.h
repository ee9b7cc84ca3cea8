/* RPCs: requests about a partition that expect a MESSAGE_REPLY. The client, repair and unclean
 * recovery start them. An RPC is embedded in its owner's state, and holds a reference to its
 * partition. It never ends before rpc_start() returns. */
#pragma once

#include <uthash.h>

#include "replication/base/backoff.h"
#include "replication/base/timer.h"
#include "replication/wire/message.h"

struct local_partition;
struct runtime;

/* Sent again after a refusal, a lost link or a change of leader, until it is answered. */
struct rpc {
    struct local_partition *local;
    node_id peer; /* 0: whoever leads. */
    struct message message;
    uint64_t deadline_ms; /* For one that asks for bytes or a size, put off while it is queued. */

    /* It also ends once its target has been unreachable this long, or NEVER. That counts from the
     * start of the outage, not of the RPC. With 1 s, and a leader that has been silent for 3 s, a
     * new RPC ends at once: so a hundred reads in an outage do not wait a second each. */
    uint64_t outage_timeout_ms;

    /* `reply` is NULL if none came. Its error is none of those that say "not yet". */
    void (*done)(struct rpc *rpc, const struct message *reply);

    struct rpc *prev, *next; /* In its partition's list. */
    UT_hash_handle hh; /* In the runtime's table, by id. */
    struct timer timer; /* For when it may be sent, or must end. */
    node_id sent_to; /* 0 unless a reply may come. */
    int32_t sent_epoch; /* The leader epoch at the last step. */
    bool not_fresh; /* The last refusal was ERROR_NOT_FRESH. */
    uint64_t waiting_since_ms; /* Its start, or the last refusal. */
    bool queued; /* Its deadline has been put off since it was last sent. */
    struct backoff backoff;
};

/* The caller fills in the fields down to `done`, and zeroes the rest. */
void rpc_start(struct rpc *rpc);

/* Only for one that is under way. Its done() is not called. */
void rpc_cancel(struct rpc *rpc);

void rpcs_on_reply(struct runtime *runtime, node_id from, const struct message *reply);

/* The data lane to a peer went up or down, so what was sent to it is sent again. */
void rpcs_on_link(struct runtime *runtime, node_id peer);

/* A partition has a new leader or epoch, or was removed. */
void rpcs_on_leader(struct local_partition *local);

/* As the node closes: ends each without a reply. */
void rpcs_end(struct runtime *runtime);
