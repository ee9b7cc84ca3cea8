/* A run: neighbouring batches of removed files, in one epoch, merged as they are added. Only each
 * producer's last batch stays, and takes in those that were dropped before it:
 *
 *     a1 b1 a2 b2 b3 a3 a4    becomes    [a1 b1 a2 b2 b3] [a3 a4]
 *
 * So every boundary that is left was one before, and the run still tells each producer's last
 * sequence. No I/O and no allocation. */
#pragma once

#include "replication/wire/batch.h"

enum { RUN_BATCHES_MAX = 2 * NODES_MAX };

/* With a count of 0 it is empty. */
struct run {
    size_t count;
    struct batch batches[RUN_BATCHES_MAX];
};

/* Adds a BATCH_REMOVED batch. Returns false, having changed nothing, if it cannot continue the run.
 * An empty run takes any. */
bool run_add(struct run *run, const struct batch *batch);
