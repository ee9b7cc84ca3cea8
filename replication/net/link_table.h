/* This node's links, one for each peer and lane: it dials them, exchanges hellos, and dials again
 * when they drop. transport.c hands it accepted connections, and sends on the links that are up. */
#pragma once

#include "replication/net/connection.h"
#include "replication/net/pending_connections.h"
#include "replication/wire/network.h"

struct client_connections;
struct link_table;

/* What it points to must outlive the table. */
struct link_table_options {
    struct event_base *events;
    const struct tls *tls;
    struct handshaker *handshaker;
    struct client_connections *clients; /* Takes over the connections that turn out to be theirs. */
    node_id self;
    uint32_t handshake_timeout_ms;
};

struct link_table *link_table_new(const struct link_table_options *options);

/* Closes every connection, without telling the receiver. */
void link_table_free(struct link_table *table);

/* As set_roster() of struct network. */
void link_table_set_roster(struct link_table *table, const struct roster *roster);

/* Begins to dial, in the next turn of the loop. */
void link_table_start(struct link_table *table, const struct storage_chain *chain,
                      struct network_receiver receiver);

/* Whether further connections are to wait in the kernel's queue for now. */
bool link_table_is_full(struct link_table *table);

/* Takes over a connection from `host`. */
void link_table_accept(struct link_table *table, int fd, const char *host);

/* Passes on a problem that concerns no known peer, unless it is a recent repeat. */
void link_table_report(struct link_table *table, const struct problem *problem);

/* NULL unless the link is up. */
struct connection *link_table_connection(const struct link_table *table, node_id id,
                                         enum lane lane);
