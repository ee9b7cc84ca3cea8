/* A simulated host that mounts a client: the production code on a disk and wires of its own. The
 * oracle checks the nodes' logs, but not what these hosts are told. A test does that. */
#pragma once

#include "tests/sim/client_wire.h"
#include "tests/sim/machine.h"

struct fleet_host {
    struct world *world;
    struct node *node;
    struct client_wire wires[MACHINES_MAX + 1]; /* By node id. */

    /* Private. */
    bool announced[MACHINES_MAX + 1];
    bool reset[MACHINES_MAX + 1];
    struct network network;
    struct clock clock;
    struct sim_disk *disk;
    struct sim_workers workers;
    struct timeline_entry turn;
    uint64_t dial_ms;
};

/* Adds a client through node 1, and returns its id. */
client_id fleet_add_client(struct world *world, const char *name, const char *rules);
void fleet_set_rights(struct world *world, const char *name, const char *rules);

/* Returns once it has a session. */
struct fleet_host *fleet_mount(struct world *world, client_id client);

/* Kills it, before the world is freed. */
void fleet_free(struct fleet_host *host);

/* For a call that is about to be made. */
struct client *fleet_enter(struct fleet_host *host);

void fleet_cut(struct fleet_host *host, nodeset nodes, bool cut);
