/* Makes a TCP connection to an address, trying each endpoint that its name stands for. Each link in
 * link_table.c has one. */
#pragma once

#include "replication/base/address.h"

struct dialer;
struct event_base;

/* Called from the loop. A dial ends in one call of on_dialed(). */
struct dialer_handler {
    void *context;

    /* Hands over a descriptor, or gives a negative errno: -ECONNREFUSED only if every endpoint
     * that this host can reach has refused. */
    void (*on_dialed)(void *context, int fd);
    void (*on_unresolved)(void *context, const char *reason);
};

struct dialer *dialer_new(struct event_base *events, const struct address *address,
                          struct dialer_handler handler);
void dialer_free(struct dialer *dialer);

/* Dials after a delay, in place of any dial that is waiting or under way. */
void dialer_start(struct dialer *dialer, uint64_t delay_ms);
void dialer_cancel(struct dialer *dialer);

/* Has later dials begin with the next endpoint, as the last one reached was no use. */
void dialer_skip(struct dialer *dialer);
