/* Waits for a condition without blocking the loop, for any part of the node. A wait is embedded in
 * its owner's state. It ends from node_step() or node_close(), never from wait_start(). */
#pragma once

#include "replication/base/base.h"

struct runtime;

struct wait {
    uint64_t deadline_ms;
    bool (*over)(const struct wait *wait); /* Asked at each step; it changes nothing. */

    /* `rc` is 0, -ETIMEDOUT, or -ENOTCONN as the node closes. */
    void (*done)(struct wait *wait, int rc);

    struct wait *prev, *next;
};

/* The caller fills in the fields down to `done`. */
void wait_start(struct runtime *runtime, struct wait *wait);

/* Only for one that is under way. Its done() is not called. */
void wait_cancel(struct runtime *runtime, struct wait *wait);

uint64_t waits_step(struct runtime *runtime);
