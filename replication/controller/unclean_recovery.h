/* Elections in a partition that has no live ISR or ELR member. The controller holds those that need
 * no one's consent, and the node whose mount an operator uses holds one that is forced. */
#pragma once

#include "replication/base/call.h"

struct controller;
struct local_partition;

/* A partition's part in the controller's own elections. */
struct recovery_schedule {
    struct controller *controller;
    bool recovering;
    uint64_t due_ms; /* None begins before this. */
};

/* Asks the replicas of a leaderless partition for their logs' ends and elects one, uncleanly if
 * need be. `wanted` may be 0. Ends as client_elect() says. */
void unclean_recovery_force(struct local_partition *local, node_id wanted, struct call *call);

/* Does nothing unless this node is the controller. */
uint64_t unclean_recovery_step(struct local_partition *local, struct recovery_schedule *schedule);
