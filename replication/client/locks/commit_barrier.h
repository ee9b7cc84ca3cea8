/* Waits until the lines that this node has queued or spooled for a rotation chain are committed or
 * have failed for good, whichever descriptors wrote them and whether or not those are still open.
 * It never gives up. lock_review.c passes a lock on only after one. */
#pragma once

#include "replication/base/call.h"
#include "replication/client/producer.h"
#include "replication/runtime/rpc.h"

struct client_partition;
struct client;

struct commit_barrier {
    void (*done)(struct commit_barrier *barrier); /* Also runs as the node closes. */

    /* Private. */
    struct client_partition *partition;
    uint64_t chain;
    struct delivery_wait delivery;
    struct call spooled;
    struct rpc rpc;
};

/* Returns false if there is nothing to wait for. Otherwise `done` runs in a later step. */
bool commit_barrier_start(struct commit_barrier *barrier, struct client *client, uint64_t chain);
