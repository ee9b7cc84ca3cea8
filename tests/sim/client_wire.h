/* A simulated connection from a client to a node. Its far end is a host of fleet.h, or a test that
 * sends what it likes. The node is told the client's id, as a certificate would tell it. */
#pragma once

#include "replication/wire/message.h"
#include "tests/sim/world.h"

/* The owner fills in the fields down to `context`, and zeroes the rest. */
struct client_wire {
    struct world *world;
    client_id client;
    node_id node;
    void (*on_frame)(struct client_wire *wire, struct slice frame);
    void (*on_down)(struct client_wire *wire); /* May be NULL. */
    void *context;
    struct machine *host; /* If it has one, that must run to be given a frame. */

    bool cut; /* Nothing passes, either way. */
    bool deaf; /* The client reads nothing, so the node's backlog grows. */

    node_id peer; /* What the node calls it; 0 while it is down. */
    size_t backlog; /* On its way to the client. */
    bool closing;
    uint64_t abandoned_until_us; /* Or 0. */
    bool declined; /* The node takes no frame until it resumes the link. */
    struct wire_frame *to_node, *to_client;
    struct timeline_entry timer;
    struct client_wire *prev, *next;
};

/* Returns false if the node does not run, or the wire is cut. */
bool client_wire_connect(struct client_wire *wire);

/* At once, with whatever is on its way. It does not call on_down(). */
void client_wire_close(struct client_wire *wire);

/* The same for its owner. But the node gets what is on its way, and hears of the end, only after
 * this delay. By then the same mount may have a new wire. */
void client_wire_abandon(struct client_wire *wire, uint64_t delay_us);

void client_wire_send(struct client_wire *wire, struct slice head, struct slice body);
void client_wire_send_message(struct client_wire *wire, const struct message *message);

/* For links.c: a node's network, for peers above NODES_MAX. */
void client_wires_send(struct world *world, node_id peer, struct slice head, struct slice body);
struct link_state client_wires_state(const struct world *world, node_id peer);
void client_wires_resume(struct world *world, node_id peer);
void client_wires_reset(struct world *world, node_id peer);
void client_wires_detach(struct world *world, node_id node);
