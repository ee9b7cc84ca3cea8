/* Timers in a heap, so that those that are not due cost nothing. A node has one heap, in its
 * runtime, which node_step() runs. A timer is embedded in its owner's state. Timers that are due at
 * the same time fire in the order in which they were set. */
#pragma once

#include "replication/base/base.h"

/* A zeroed one is not set. It must be cancelled before it is freed or moved. */
struct timer {
    void (*fire)(struct timer *timer);
    size_t slot; /* Its place in the heap, counting from 1; 0 while it is not set. */
};

/* A zeroed one is empty. */
struct timers {
    struct timer_entry *heap;
    size_t count;
    size_t capacity;
    uint64_t last_order;
};

/* Replaces any earlier time; NEVER cancels. `fire` runs once, from timers_run(). It may set, cancel
 * and free any timer. */
void timer_set(struct timers *timers, struct timer *timer, uint64_t due_ms,
               void (*fire)(struct timer *timer));

/* Does nothing to one that is not set. */
void timer_cancel(struct timers *timers, struct timer *timer);

/* NEVER if it is not set. */
uint64_t timer_due_ms(const struct timers *timers, const struct timer *timer);

/* Fires those that are due. It stops at one that was set meanwhile, so it always ends. */
void timers_run(struct timers *timers, uint64_t now_ms);

/* When the first is due, or NEVER. */
uint64_t timers_next_ms(const struct timers *timers);

void timers_free(struct timers *timers);
