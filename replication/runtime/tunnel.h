/* One end of a tunnel: a stream of bytes, both ways, inside one lane of a direct link. A forwarded
 * link is two tunnels, which a relay joins. node/forwarding.c and node/relay.c use them.
 *
 * An end sends at most a window beyond what the other has taken. So a receiver can always store
 * what comes, and a tunnel that stands still never holds up the link or another tunnel. */
#pragma once

#include <uthash.h>

#include "replication/base/multimap.h"
#include "replication/wire/message.h"

struct runtime;
struct tunnel;

enum { TUNNEL_WINDOW_BYTES = 512 * KIB };

/* Only on_message() is called outside tunnels_step(). */
struct tunnel_handler {
    /* FORWARD_ACCEPT, or FORWARD_BYTES with a payload. */
    void (*on_message)(struct tunnel *tunnel, const struct message *message);
    void (*step)(struct tunnel *tunnel); /* It was woken, or has sent. */
    void (*on_end)(struct tunnel *tunnel); /* The last call, which frees it. */
};

/* Bytes that are taken from the front. An empty one holds no memory. */
struct byte_queue {
    struct buffer buffer;
    size_t start;
};

/* It is embedded in its owner's state. */
struct tunnel {
    struct tunnel_key {
        node_id neighbor;
        enum lane lane;
        uint64_t id;
    } key;
    struct runtime *runtime;
    const struct tunnel_handler *handler;
    bool closing;
    bool ended; /* The other end has gone, so it is told nothing. */

    struct byte_queue unsent;
    uint64_t sent; /* Bytes so far, */
    uint64_t confirmed; /* and how many of them the other end has taken. */
    uint64_t received;
    uint64_t taken; /* The owner raises this, up to `received`, to make room for more. */
    uint64_t told; /* That, as the other end knows it. */

    struct tunnel *prev, *next; /* In `awake`; `prev` is NULL otherwise. */
    struct multimap_entry by_neighbor;
    UT_hash_handle hh;
};

struct tunnels {
    struct tunnel *all; /* Hashed by key. */
    struct multimap by_neighbor;
    struct tunnel *awake;
    uint64_t last_id;
};

struct slice byte_queue_slice(const struct byte_queue *queue);
void byte_queue_add(struct byte_queue *queue, struct slice bytes);
void byte_queue_drop(struct byte_queue *queue, size_t size);

/* Each sets up a zeroed tunnel. The first sends `request` as a FORWARD_OPEN, and the second takes
 * one that has come. */
void tunnel_open(struct tunnel *tunnel, struct runtime *runtime,
                 const struct tunnel_handler *handler, node_id neighbor, struct message request);
void tunnel_adopt(struct tunnel *tunnel, struct runtime *runtime,
                  const struct tunnel_handler *handler, node_id neighbor,
                  const struct message *request);

void tunnel_accept(struct tunnel *tunnel, struct slice payload);
void tunnels_refuse(struct runtime *runtime, node_id neighbor, const struct message *request);

void tunnel_send(struct tunnel *tunnel, struct slice bytes);
void tunnel_wake(struct tunnel *tunnel);

/* It ends in the next step. The first of what is unsent, such as a refusal, still goes. */
void tunnel_close(struct tunnel *tunnel);

/* The one that a message belongs to, or NULL. */
struct tunnel *tunnels_find(const struct runtime *runtime, node_id neighbor,
                            const struct message *message);

/* For any but a FORWARD_OPEN. One that breaks the rules closes its tunnel. */
void tunnels_on_message(struct runtime *runtime, node_id neighbor, const struct message *message);

void tunnels_on_link_down(struct runtime *runtime, node_id neighbor, enum lane lane);

/* Call it after outbox_step(), which may have made room on the links. */
void tunnels_step(struct runtime *runtime);

/* Once the runtime is closing. */
void tunnels_end(struct runtime *runtime);

static inline enum message_type tunnel_message_type(enum lane lane)
{
    return lane == LANE_CONTROL ? MESSAGE_FORWARD_CONTROL : MESSAGE_FORWARD_DATA;
}
