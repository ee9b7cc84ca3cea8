/* The network as the rest of a node or client sees it: the host's direct links, and in place of one
 * that is down, a link through a third node, the *relay*. A forwarded link keeps every promise of
 * wire/network.h, so nothing above this knows the difference. A change of route is a link that
 * goes down and comes up.
 *
 *     client or node 3 ---tunnel--- node 2 ---tunnel--- node 1
 *
 * Tunnels run only inside direct links, so a route has one relay and cannot loop. The end with the
 * lower id asks, and a client's is 0. The host goes on dialing, and a direct link takes over. */
#pragma once

#include "replication/wire/message.h"

struct node;

struct forwarding {
    struct network network;
    struct network *host_network;
    struct network_receiver receiver;

    nodeset direct[LANE_COUNT];
    nodeset refused; /* Their ports have refused since they last had a direct link. */
    nodeset wanted; /* Those for which this end should ask, and a relay is to be had. */
    struct forwarding_route {
        struct forwarded_link *links[LANE_COUNT]; /* Up, or asked for. */
        node_id relay; /* The last that was asked. */
        uint64_t due_ms;
        nodeset offered; /* As a relay: the nodes to which it has direct links. */
    } routes[NODES_MAX + 1];

    struct forwarded_link *clients; /* Hashed by peer. */
    node_id last_client_peer;
};

/* Puts itself in place of the network in the node's options. */
void forwarding_init(struct node *node, struct network_receiver receiver);

/* The nodes to which this one can forward. Its heartbeats and its answers to polls say so. */
nodeset forwarding_offer(const struct node *node);
void forwarding_on_offer(struct node *node, node_id from, nodeset offered);

/* The nodes that are reached only through a relay. */
nodeset forwarding_in_use(const struct node *node);

/* Returns false if no honest peer would have sent it. */
bool forwarding_on_message(struct node *node, node_id from, const struct message *message);

uint64_t forwarding_step(struct node *node);
