/* Questions to other nodes, and waits for a condition. Both are embedded in their owner's state,
 * and end from node_step() or node_close(), never from the call that starts them. */
#pragma once

#include "replication/base/backoff.h"
#include "replication/wire/message.h"

struct local_partition;
struct runtime;

/* Sent again after a refusal, a lost link or a change of leader, until it is answered. */
struct rpc {
    struct local_partition *local;
    node_id peer; /* 0: whoever leads. */
    struct message message;
    uint64_t deadline_ms;

    /* It also ends once its target has been away this long, counted from the start of that outage
     * and not of the request: so an outage costs one wait, not one each. May be NEVER. */
    uint64_t outage_timeout_ms;

    /* `reply` is NULL if none came. Its verdict is neither ERROR_RETRY nor ERROR_NOT_FRESH. */
    void (*done)(struct rpc *request, const struct message *reply);

    struct rpc *prev, *next;
    node_id sent_to; /* 0 unless a reply may come. */
    int32_t sent_epoch;
    bool not_fresh;
    struct backoff backoff;
};

/* The caller fills in the fields down to `done`, and zeroes the rest. */
void rpc_start(struct rpc *request);
void rpc_cancel(struct rpc *request);

void rpcs_on_reply(struct runtime *runtime, node_id from, const struct message *reply);
void rpcs_on_link(struct runtime *runtime, node_id peer);
uint64_t rpcs_step(struct runtime *runtime);

struct wait {
    uint64_t deadline_ms;
    bool (*over)(const struct wait *wait); /* Asked at each step; it changes nothing. */

    /* `rc` is 0, -ETIMEDOUT, or -ENOTCONN as the node closes. */
    void (*done)(struct wait *wait, int rc);

    struct wait *prev, *next;
};

void wait_start(struct runtime *runtime, struct wait *wait);
void wait_cancel(struct runtime *runtime, struct wait *wait);
uint64_t waits_step(struct runtime *runtime);
