/* Decides where `isrfs rebalance` puts each replica and leader. No I/O. */
#pragma once

#include "replication/metadata/metadata.h"

struct plan_entry {
    struct placement placement;
    bool fixed; /* It counts, but stays as it is. */
};

/* Evens out the replicas, and then the leaders: it stops when no host could pass one to a host that
 * has at least two fewer. It copies as few replicas as that allows. Leadership moves by reordering
 * a placement, which copies nothing. Nodes other than `hosts` neither give nor take. */
void plan_balance(struct plan_entry *entries, size_t count, nodeset hosts);
