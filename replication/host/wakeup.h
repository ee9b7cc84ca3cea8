/* Lets another thread wake the event loop. */
#pragma once

#include "replication/base/base.h"

struct event_base;

struct doorbell {
    int fd;
    struct event *event;
    void (*answer)(void *context); /* Runs on the loop, once for any number of rings. */
    void *context;
};

/* Returns 0 or a negative errno. */
int doorbell_open(struct doorbell *doorbell, struct event_base *events,
                  void (*answer)(void *context), void *context);

/* From any thread. */
void doorbell_ring(const struct doorbell *doorbell);

/* Nobody may ring it afterwards. */
void doorbell_close(struct doorbell *doorbell);
