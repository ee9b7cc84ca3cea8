/* Small conveniences over libevent, and the host's monotonic clock. */
#pragma once

#include <event2/event.h>
#include <time.h>

#include "replication/base/base.h"
#include "replication/base/clock.h"

/* Like all allocation here, it cannot fail. */
static inline struct event *events_new(struct event_base *events, int fd, short what,
                                       event_callback_fn callback, void *context)
{
    struct event *event = event_new(events, fd, what, callback, context);
    assert(event);
    return event;
}

static inline void events_add_after(struct event *event, uint64_t delay_ms)
{
    struct timeval delay = {(time_t)(delay_ms / 1000), (suseconds_t)(delay_ms % 1000 * 1000)};
    event_add(event, &delay);
}

static inline uint64_t events_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return MAX((uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / NS_PER_MS, 1);
}
