/* Carrying out moves a few at a time, for reassign and rebalance. */
#pragma once

#include "replication/metadata/metadata.h"
#include "tools/target.h"

struct planned_move {
    const char *name;
    struct placement placement;
    const json_t *from; /* If not NULL, a partition that no longer rests on these is left alone. */
    bool skipped;
};

/* Shows progress on standard error, and prints each result. It stops at the first move that is
 * refused, or that ends elsewhere than planned; those that have begun go on. */
int moving_run(const struct target *target, struct planned_move *moves, size_t count,
               struct problem *problem);
