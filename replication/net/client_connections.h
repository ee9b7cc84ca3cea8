/* The connections that clients have made to this node. link_table.c hands one over when its
 * certificate turns out to be a client's, and transport.c sends on it.
 *
 * Each is a peer of its own, numbered above NODES_MAX, with one link that carries both lanes. A
 * number comes up once and goes down once. Whether the client still exists is for the receiver. */
#pragma once

#include "replication/net/connection.h"

/* Zeroed but for `receiver`, it is empty. */
struct client_connections {
    const struct network_receiver *receiver;
    struct client_connection *all; /* Hashed by peer. */
    struct client_connection *unflushed;
    node_id last_peer;
};

/* Takes over a connection whose hellos have been exchanged. */
void client_connections_add(struct client_connections *connections, struct connection *connection);

/* NULL if it has gone. */
struct connection *client_connections_find(const struct client_connections *connections,
                                           node_id peer);

void client_connections_send(struct client_connections *connections, node_id peer,
                             struct slice head, struct slice body);
void client_connections_flush(struct client_connections *connections);

/* Closes them all, without telling the receiver. */
void client_connections_free(struct client_connections *connections);
