/* The connections that were accepted and have not yet said who they are. Anyone can open one, so
 * their number is bounded: this decides when a newcomer waits, and whom it displaces. link_table.c
 * owns the connections. */
#pragma once

#include "replication/net/connection.h"

enum { PENDING_CONNECTIONS_MAX = 64 };

struct pending_connection {
    struct pending_connection *prev, *next;
    const struct connection *connection;
    uint64_t accepted_ms;
};

struct pending_connections {
    struct pending_connection *list; /* Oldest first. */
    uint32_t count;
    uint64_t displacing_until_ms;
};

/* There must be none to displace. */
void pending_connections_add(struct pending_connections *all, struct pending_connection *pending,
                             const struct connection *connection);
void pending_connections_remove(struct pending_connections *all,
                                struct pending_connection *pending);

/* Whether newcomers are to wait in the kernel's queue for now. */
bool pending_connections_are_full(struct pending_connections *all, uint64_t handshake_timeout_ms);

/* The one that must go before another is added, or NULL if there is room. */
struct pending_connection *pending_connections_to_displace(const struct pending_connections *all);
