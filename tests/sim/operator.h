/* Changes of membership, as an operator makes them. */
#pragma once

#include "tests/sim/client.h"

/* Each submits the command through a new client on node `through`, and returns that client. */
struct sim_client *operator_add(struct world *world, node_id through, node_id replaced);
struct sim_client *operator_remove(struct world *world, node_id through, node_id id);

/* Adds, removes or replaces a node, through any that runs. Only those in `dispensable` may go. */
void operator_act(struct world *world, nodeset dispensable);

/* The oracle's metadata has changed: a node that was added gets its directory. */
void operator_follow(struct world *world);

/* The nodes that have been removed, replaced or given up. */
nodeset operator_shut_out(const struct world *world);

/* Whether every change has run its course, but for replicas that are still to be moved. */
bool operator_at_rest(const struct world *world);
