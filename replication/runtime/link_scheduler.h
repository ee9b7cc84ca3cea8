/* Decides what goes next on one data lane. outbox.c has one for each peer.
 *
 * While the link keeps up, a message goes straight to the network. Otherwise it waits here, in a
 * queue for its partition and its kind of traffic. The kinds share the link by weight, and the
 * queues of one kind take equal turns (deficit round robin). A turn is as much as the link carries
 * in a few milliseconds, so a longer message goes in pieces, which peer_inbox.c joins.
 *
 * Only the messages of one queue keep their order. A partition's commits and its catching up are
 * one queue. */
#pragma once

#include "replication/base/clock.h"
#include "replication/runtime/link_window.h"

struct link_queue;

/* What all links of one node have been given to commit. Catching up is paced by it. */
struct commit_meter {
    uint64_t bytes;
    uint64_t latest_ms;
};

/* An idle one holds no memory. The owner fills in the first six fields, and zeroes the rest. */
struct link_scheduler {
    struct network *network;
    struct clock *clock;
    struct commit_meter *commits;
    node_id peer;
    void (*wake)(void *context, uint32_t partition); /* It was congested, and may try again. */
    void *context;

    struct link_queue *queues; /* Hashed. Each has messages, or waits to be admitted, or both. */
    struct link_share {
        struct link_queue *ready; /* Those with messages, the next to be served first. */
        struct link_queue *waiting; /* For `bytes` to fall, the longest waiting first. */
        uint32_t ready_count;
        size_t bytes; /* In all that are ready. */
        uint64_t admitted; /* The key of one that has left `waiting` in the latest step; or 0. */
        uint64_t served; /* Bytes sent, divided by the weight. The lowest goes next. */
    } shares[TRAFFIC_COUNT];
    uint64_t served; /* That of the share which went last. */
    struct link_window window;

    /* Catching up may go while this is above 0. It was last raised at that reading of `commits`. */
    int64_t catch_up_credit;
    uint64_t credited_bytes;
    uint64_t credited_ms;

    /* Commits have waited for the link, with no real break, from the first time to the second. */
    uint64_t busy_since_ms;
    uint64_t busy_until_ms;
    bool busy;
};

/* `head` is the encoded message, without its payload. Both are copied as far as they must wait. */
void link_scheduler_send(struct link_scheduler *scheduler, const struct message *message,
                         struct slice head);

/* Whether a sender should keep back a message of up to `size` bytes. If so, it is woken when its
 * turn has come. Senders of bulk data ask first, which bounds what is held here. */
bool link_scheduler_congested(struct link_scheduler *scheduler, uint32_t partition,
                              enum traffic traffic, size_t size);

/* Passes on as much as the link has room for. */
void link_scheduler_transmit(struct link_scheduler *scheduler);

/* The same, and it admits waiting senders, which must ask again before the next step. Returns
 * whether the link is saturated: it moves, but commits have been waiting for it for a while. */
bool link_scheduler_step(struct link_scheduler *scheduler);

/* When a step is due even if nothing else happens, or NEVER. */
uint64_t link_scheduler_deadline(const struct link_scheduler *scheduler);

/* Drops all messages, and wakes those who waited. */
void link_scheduler_clear(struct link_scheduler *scheduler);
