/* struct network over TLS, on a libevent loop. host/ makes one for its node.
 * docs/internals/transport.md describes the protocol. */
#pragma once

#include "replication/net/link_table.h"
#include "replication/net/listener.h"
#include "replication/net/tls.h"
#include "replication/wire/network.h"

struct event_base;
struct transport;
struct workers;

/* The most descriptors that a transport holds at once: so many, and so many more for each peer. A
 * link has its socket, and while a name is looked up, three more. */
enum {
    TRANSPORT_DESCRIPTORS = ENDPOINTS_MAX + PENDING_CONNECTIONS_MAX + 1,
    PEER_DESCRIPTORS = LANE_COUNT * 4,
};

/* The cluster gives the first roster, and is not kept. The rest must outlive the transport. */
struct transport_options {
    struct event_base *events;
    const struct tls *tls;
    struct workers *workers; /* Needed only if the listener has a socket. */
    const struct listener *listener;
    const struct cluster *cluster;
    node_id self;
    uint32_t handshake_timeout_ms; /* 0 for the default. */
};

struct transport *transport_new(const struct transport_options *options);

/* Closes every connection, without telling the receiver. */
void transport_free(struct transport *transport);

struct network *transport_network(struct transport *transport);

/* Begins to accept and to dial, in the next turn of the loop. */
void transport_start(struct transport *transport, const struct storage_chain *chain,
                     struct network_receiver receiver);

/* The listener has other sockets. The old ones must still be open. */
void transport_listen_anew(struct transport *transport);

/* Sends what was queued. Call it at the end of every turn. */
void transport_flush(struct transport *transport);
