/* The controller fences a node that is gone, silent or stuck, and lets one that is well again back
 * in. node/heartbeats.c has it look at each node whenever that may have changed. */
#pragma once

#include "replication/base/call.h"

struct controller;
struct runtime;

struct fencing {
    /* By node id: the command that fences or unfences it. */
    struct fencing_proposal {
        struct runtime *runtime;
        struct call call;
    } proposals[NODES_MAX + 1];
};

/* On a node that is not the controller, it withdraws what that proposed while it was. */
void fencing_review(struct controller *controller, node_id id);
