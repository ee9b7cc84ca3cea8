/* The controller moves the replicas off nodes that are leaving. node/node.c steps it on every
 * node. */
#pragma once

#include "replication/base/call.h"
#include "replication/metadata/move.h"

struct controller;

struct drain {
    uint64_t searched_index; /* The metadata index at the last search for partitions to move. */
    uint64_t search_ms; /* The earliest time for the next search. */
    uint32_t pending; /* Proposals that have not ended. No search starts until this is 0. */
    struct drain_proposal {
        struct call call;
        struct drain *drain;
    } proposals[MOVES_AT_ONCE];
};

uint64_t drain_step(struct controller *controller);
