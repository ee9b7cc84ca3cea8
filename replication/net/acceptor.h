/* Takes connections from a listener for transport.c, one in each turn of the loop. */
#pragma once

#include "replication/net/listener.h"

struct acceptor;
struct event_base;

struct acceptor_handler {
    void *context;
    bool (*is_busy)(void *context); /* If so, connections stay in the kernel's queue. */
    void (*on_accepted)(void *context, int fd, const char *host); /* Hands over the descriptor. */
    void (*on_problem)(void *context, const struct problem *problem);
};

/* It begins in the next turn. The listener must outlive it. */
struct acceptor *acceptor_new(struct event_base *events, const struct listener *listener,
                              struct acceptor_handler handler);
void acceptor_free(struct acceptor *acceptor);
