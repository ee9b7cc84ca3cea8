/* Merges neighbouring batches of removed files, in one epoch, for compaction.c and
 * log_copy_entry(). Only each producer's last batch stays, and takes in those that were dropped
 * before it:
 *
 *     a1 b1 a2 b2 b3 a3 a4    becomes    [a1 b1 a2 b2 b3] [a3 a4]
 *
 * So every boundary that is left was one before, and the result still tells each producer's last
 * sequence. No I/O and no allocation. */
#pragma once

#include "replication/wire/batch.h"

enum { MERGER_BATCHES_MAX = 2 * NODES_MAX };

/* With a count of 0 it is empty. */
struct batch_merger {
    int64_t expired_ms; /* A batch before this time is dropped even if it is its producer's last. */
    size_t count;
    struct batch batches[MERGER_BATCHES_MAX];
};

/* Adds a BATCH_REMOVED batch. Returns false, having changed nothing, if it cannot be merged with
 * the others. An empty merger takes any. */
bool batch_merger_add(struct batch_merger *merger, const struct batch *batch);
