/* The links that clients have to this node, and what each makes it hold. node/gateway.c adds and
 * removes them and takes their messages, and the outbox sends on them.
 *
 * All that a link holds counts against its client's share of one budget: what has come and cannot
 * be handled yet, requests that wait, and what has yet to be sent. A link that goes beyond that
 * share is dropped, which frees it all. An honest client dials again and repeats its requests. */
#pragma once

#include <uthash.h>

#include "replication/base/budget.h"
#include "replication/runtime/link_scheduler.h"
#include "replication/runtime/peer_inbox.h"

struct runtime;

struct client_link {
    node_id peer; /* Above NODES_MAX. */
    client_id client;
    int64_t certificate_expiry_s;
    uint64_t mount_id; /* 0 until it has polled. */
    uint64_t heard_ms;
    bool dropped; /* It is about to go down, and nothing more passes either way. */
    bool has_requested; /* Some partition may hold a request of its own. */

    uint64_t subscription; /* 0 unless this node is its home. */
    uint64_t least_index; /* Of the view that it had when it subscribed. */
    uint64_t subscribed_ms;
    bool stale; /* It is owed a snapshot, and gets no other update until then. */

    struct peer_inbox inbox;
    struct link_scheduler scheduler;
    uint64_t framed_bytes; /* What had come on the link when the last frame ended. */
    size_t waiting_bytes; /* Of its requests in the partitions. */
    struct charge memory;

    /* For node/client_turns.c. */
    uint64_t paid_bytes; /* What had passed, both ways, when its last frame was taken. */
    size_t counted_parked_bytes;
    struct client_link *paused_prev, *paused_next; /* `prev` is NULL unless a frame waits. */

    struct client_link *prev, *next; /* In `queued`; `prev` is NULL otherwise. */
    UT_hash_handle hh;
};

struct client_links {
    struct client_link *all; /* Hashed by peer. */
    struct client_link *queued; /* Those whose scheduler may hold something. */
    struct budget memory;
};

static inline bool client_links_is_peer(node_id peer)
{
    return peer > NODES_MAX;
}

struct client_link *client_links_add(struct runtime *runtime, const struct link_event *event);
void client_links_remove(struct runtime *runtime, struct client_link *link);

/* NULL if it has gone. */
struct client_link *client_links_find(const struct runtime *runtime, node_id peer);

/* Has the link go down, once what the network has taken has left. `reason` is a clause for the
 * node's errors, or NULL. */
void client_links_drop(struct runtime *runtime, struct client_link *link, const char *reason);

/* Bytes that are queued for it. */
size_t client_links_backlog(const struct runtime *runtime, const struct client_link *link);

/* Counts what the link now holds, and drops it if that is too much. */
void client_links_charge(struct runtime *runtime, struct client_link *link);

/* For the outbox and the partitions. They do nothing for a link that has gone. */
void client_links_send(struct runtime *runtime, node_id peer, const struct message *message,
                       struct slice head);
bool client_links_congested(struct runtime *runtime, node_id peer, uint32_t partition,
                            enum traffic traffic, size_t size);
void client_links_count_waiting(struct runtime *runtime, node_id peer, ssize_t bytes);
void client_links_step(struct runtime *runtime);

void client_links_free(struct runtime *runtime);
