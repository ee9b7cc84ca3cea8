/* What a node does while it leads the quorum: fencing, draining, unclean recovery and the choice of
 * voters. Every node has this state, and it is idle on all but the controller. The duties change
 * nothing themselves. They propose commands, which are checked as they are applied, so a deposed
 * controller does no harm. node/ builds it and calls the duties. */
#pragma once

#include "replication/controller/drain.h"
#include "replication/controller/fencing.h"
#include "replication/controller/leases.h"
#include "replication/quorum/quorum.h"
#include "replication/runtime/runtime.h"

/* The owner sets the first two, and zeroes the rest. */
struct controller {
    struct runtime *runtime;
    struct quorum_mailbox quorum;

    struct fencing fencing;
    struct drain drain;
    struct leases leases;
    uint32_t recovery_count; /* Of the unclean recoveries that it began and that are under way. */
    struct quorum_plan voter_plan; /* As last given to the quorum. */
    nodeset plan_voters; /* Who voted when that was made. */
};
