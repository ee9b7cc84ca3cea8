/* The plan of a rebalance. No I/O. */
#pragma once

#include "replication/metadata/metadata.h"

struct plan_entry {
    struct placement placement;
    bool fixed; /* It counts, but stays as it is. */
};

/* Changes the placements until no host could pass a replica, and then no host a lead, to one that
 * has at least two fewer. It copies as few replicas as that allows; leads move by reordering, which
 * copies nothing. Nodes other than `hosts` neither give nor take. */
void plan_balance(struct plan_entry *entries, size_t count, nodeset hosts);
