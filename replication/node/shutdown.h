/* Takes the node through the phases of an orderly stop, from node_stop() on. node.c steps it. */
#pragma once

#include "replication/base/call.h"

struct node;

struct shutdown {
    bool restarting; /* A successor will finish the writes. */
    uint64_t phase_ms; /* When the present phase began. */
    struct call proposal; /* The command that says that this node has stopped. */
};

uint64_t shutdown_step(struct node *node);
