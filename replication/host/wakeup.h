/* Lets another thread wake the event loop. */
#pragma once

#include "replication/base/base.h"

struct event_base;

struct wakeup {
    int fd;
    struct event *event;
    void (*answer)(void *context); /* Runs on the loop, once for any number of rings. */
    void *context;
};

/* Returns 0 or a negative errno. */
int wakeup_open(struct wakeup *wakeup, struct event_base *events, void (*answer)(void *context),
                void *context);

/* From any thread. */
void wakeup_ring(const struct wakeup *wakeup);

/* Nobody may ring it afterwards. */
void wakeup_close(struct wakeup *wakeup);
