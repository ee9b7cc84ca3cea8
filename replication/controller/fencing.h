/* The controller fences a node that is gone, silent, stuck or cut off from data: it marks it as
 * down, which takes it out of every ISR and moves its leaderships. It unfences one that is well
 * again, and takes the locks of one that has been away for its lock.grace.ms. node/heartbeats.c has
 * it review each node whenever that may have changed. */
#pragma once

#include "replication/base/call.h"
#include "replication/base/timer.h"

struct controller;
struct runtime;

struct fencing {
    /* By node id: the command that fences or unfences it, or ends its grace. */
    struct fencing_proposal {
        struct runtime *runtime;
        struct call call;

        /* Every node times a grace from when it applied its beginning, since it may become the
         * controller. The timer is set until the grace is due to end. */
        uint64_t grace_index;
        struct timer grace;
    } proposals[NODES_MAX + 1];
};

/* Proposes to fence or unfence the node, if need be. A former controller instead withdraws its
 * proposal. */
void fencing_review(struct controller *controller, node_id id);
