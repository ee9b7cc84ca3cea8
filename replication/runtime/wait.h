/* Waits without blocking the loop, for any part of the node. A wait is embedded in its owner's
 * state. It ends from node_step() or node_close(), never from wait_start() or wait_finish(). */
#pragma once

#include "replication/base/timer.h"

struct runtime;

struct wait {
    uint64_t deadline_ms;

    /* Asked at each step; it changes nothing. That suits only waits that are few or short. Any
     * other leaves it NULL, costs nothing meanwhile, and is ended by wait_finish(). */
    bool (*over)(const struct wait *wait);

    /* `rc` is 0, -ETIMEDOUT, or -ENOTCONN as the node closes. */
    void (*done)(struct wait *wait, int rc);

    struct runtime *runtime;
    struct wait *prev, *next;
    struct timer timer;
    bool finished;
};

struct waits {
    struct wait *polled; /* Those with over(). */
    struct wait *others;
};

/* The caller fills in the fields down to `done`, and zeroes the rest before the first start. */
void wait_start(struct runtime *runtime, struct wait *wait);

/* These are only for one that is under way. */
void wait_finish(struct wait *wait);
void wait_set_deadline(struct wait *wait, uint64_t deadline_ms);

void waits_step(struct runtime *runtime);

/* As the node closes. Returns whether there was any to end. */
bool waits_end(struct runtime *runtime);
