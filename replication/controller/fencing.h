/* The controller fences a node that is gone, silent, stuck or cut off from data: it marks it as
 * down, which takes it out of every ISR and moves its leaderships. It unfences one that is well
 * again. node/heartbeats.c has it review each node whenever that may have changed. */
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

/* Proposes to fence or unfence the node, if need be. A former controller instead withdraws its
 * proposal. */
void fencing_review(struct controller *controller, node_id id);
