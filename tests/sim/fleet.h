/* Clients, and the hosts that mount them. Such a host is a machine like any other, with an id above
 * MACHINES_MAX. The same users work on it, and the same checks apply. */
#pragma once

#include "tests/sim/client.h"
#include "tests/sim/uplinks.h"

#define ALL_RIGHTS "*:append,read,manage"

/* For scripts */

/* Adds a client through node 1, and returns its id. */
client_id fleet_add_client(struct world *world, const char *name, const char *rules);
void fleet_set_rights(struct world *world, const char *name, const char *rules);

/* A new host. Returns once it has a session. */
struct machine *fleet_mount(struct world *world, client_id client);

/* Kills it, and frees its id. The world does that to those that are left. */
void fleet_free(struct machine *host);

/* For a call that is about to be made without client.h. */
struct client *fleet_enter(struct machine *host);

void fleet_cut(struct machine *host, nodeset nodes, bool cut);

/* For seeds, whose clients have `client_host_count` hosts under two names */

/* If a name is missing, has this user add it, and returns true. */
bool fleet_add_missing(struct sim_client *user);

/* For the oracle: gives a client that has just been added its hosts, which are not started. */
void fleet_follow(struct world *world, client_id added);

/* Has a user on some node change a host's rights, or now and then remove its client. */
void fleet_change_rights(struct machine *host);

/* Has this user do so, unless the host has them all or is removed. Returns whether it has. */
bool fleet_grant_all(struct sim_client *user, const struct machine *host);
