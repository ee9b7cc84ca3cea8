/* Moves partitions a few at a time and waits for each, for `isrfs reassign` and `isrfs
 * rebalance`. */
#pragma once

#include "replication/metadata/metadata.h"
#include "tools/lib/target.h"

struct planned_move {
    const char *name;
    struct placement placement;
    const json_t *from; /* If not NULL, the move is skipped unless these are still the replicas. */
    bool skipped;
};

/* Shows progress on standard error, and prints each result. It stops at the first move that is
 * refused, or that ends elsewhere than planned; those that have begun go on. */
int mover_run(const struct target *target, struct planned_move *moves, size_t count,
              struct problem *problem);
