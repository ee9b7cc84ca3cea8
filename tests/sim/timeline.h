/* Simulated time: it jumps from one timer to the next. */
#pragma once

#include "replication/base/base.h"

enum { US_PER_MS = 1000 };

struct timeline_entry {
    void (*fire)(struct timeline_entry *timer);
    uint64_t due_us;
    struct timeline_entry *prev, *next; /* `prev` is NULL unless it is set. */
};

struct timeline {
    uint64_t now_us;
    struct timeline_entry *timers; /* Soonest first; of equals, the one set first. */
};

/* Makes the timer fire in `delay_us`, unless it is set to fire sooner. */
void timeline_hasten(struct timeline *timeline, struct timeline_entry *timer, uint64_t delay_us);
void timeline_cancel(struct timeline *timeline, struct timeline_entry *timer);

/* Fires the next timer. If none is due by `limit_us`, moves to that time and returns false. */
bool timeline_advance(struct timeline *timeline, uint64_t limit_us);
