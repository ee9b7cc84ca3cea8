/* Starting moves and watching them end, for reassign and rebalance. */
#pragma once

#include "replication/controller/metadata.h"
#include "tools/target.h"

/* Begins moving the partitions in `names`, which it frees. */
int moving_begin(const struct target *target, json_t *names, const struct placement *placement,
                 struct problem *problem);

/* Waits until the partition's move has ended, with its progress on standard error, and prints the
 * result. It fails if the partition ends up elsewhere than `placement`. */
int moving_await(const struct target *target, const char *name, const struct placement *placement,
                 struct problem *problem);
