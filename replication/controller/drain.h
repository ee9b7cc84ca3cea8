/* The controller moves the replicas off nodes that are leaving. node.c steps it on every node. */
#pragma once

#include "replication/base/call.h"
#include "replication/metadata/move.h"

struct controller;

struct drain {
    uint64_t searched_index;
    uint64_t search_ms; /* The earliest time for the next search. */
    uint32_t pending; /* Proposals of the last search that have not ended. */
    struct drain_proposal {
        struct call call;
        struct drain *drain;
    } proposals[MOVES_AT_ONCE];
};

uint64_t drain_step(struct controller *controller);
