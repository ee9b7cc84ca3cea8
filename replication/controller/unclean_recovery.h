/* Elections in a partition that has no live ISR or ELR member. The controller starts one by itself
 * if that loses no synced record, or if the partition allows unclean elections. One that an
 * operator forces runs on the node whose mount they use. node/node_partition.c steps this. */
#pragma once

#include "replication/base/call.h"

struct controller;
struct local_partition;

/* When the controller may next try to recover one partition. */
struct recovery_schedule {
    struct controller *controller;
    bool recovering; /* Counted in the controller's `recovery_count`. */
    uint64_t due_ms; /* None begins before this. */
};

/* Asks the replicas of a leaderless partition for their logs' ends and elects one, uncleanly if
 * need be. `wanted` may be 0. Ends as client_elect() says. */
void unclean_recovery_force(struct local_partition *local, node_id wanted, uint32_t uid,
                            struct call *call);

/* Does nothing unless this node is the controller. */
uint64_t unclean_recovery_step(struct local_partition *local, struct recovery_schedule *schedule);
