/* Lets another thread wake the event loop, by an eventfd. For pool.c. */
#pragma once

#include "replication/base/base.h"

struct event_base;

struct wakeup {
    int fd;
    struct event *event;
    void (*callback)(void *context); /* Runs on the loop, once for any number of signals. */
    void *context;
};

/* Returns 0 or a negative errno. */
int wakeup_open(struct wakeup *wakeup, struct event_base *events, void (*callback)(void *context),
                void *context);

/* From any thread. */
void wakeup_signal(const struct wakeup *wakeup);

/* Nobody may signal it afterwards. */
void wakeup_close(struct wakeup *wakeup);
