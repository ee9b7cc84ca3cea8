/* Proposes the automatic moves of the partitions that this node leads, by the rules in
 * metadata/automatic_move.h. node/ steps it once for each partition, and once for the node. */
#pragma once

#include "replication/base/call.h"
#include "replication/metadata/move.h"

struct replica;
struct replica_manager;

struct self_repair {
    /* Each node times an absence by itself, from when it learned of it. So the time in which the
     * whole cluster was down does not count. */
    nodeset down;
    uint64_t down_since_ms[NODES_MAX + 1];
    nodeset full;
    uint64_t full_since_ms[NODES_MAX + 1];

    bool wanted; /* Some partition has asked for a search. */
    uint64_t default_factor; /* As last seen. A change steps no partition, so it sets `wanted`. */
    uint64_t searched_ms, searched_index; /* The time and the metadata index of the last. */
    struct call proposals[MOVES_AT_ONCE];
};

/* Asks for a search if the partition needs a newcomer, or returns when it will. */
uint64_t self_repair_review(struct replica *replica);

uint64_t self_repair_step(struct replica_manager *manager);
