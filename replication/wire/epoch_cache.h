/* The leader-epoch cache: where each epoch starts in one replica's log. It behaves as Kafka's
 * LeaderEpochFileCache does. The log keeps one, and leaders and followers ask it where two logs
 * diverge. No I/O. */
#pragma once

#include "replication/base/memory.h"

struct epoch_entry {
    int32_t epoch;
    int64_t offset;
};

/* Epochs and offsets both ascend strictly. A zeroed cache is empty. */
struct epoch_cache {
    struct epoch_entry *entries;
    size_t count;
};

/* Records that `epoch` starts at `offset`, and drops the entries that contradict that. Returns 0,
 * or -EINVAL for a negative epoch or offset. */
int epoch_cache_assign(struct epoch_cache *cache, int32_t epoch, int64_t offset);

/* The latest epoch not above `epoch`, and the offset after its last record; {-1, -1} if unknown.
 * With epoch 2 from offset 10 and epoch 5 from 40, epochs 2, 3 and 4 all give {2, 40}. */
struct epoch_entry epoch_cache_end_of(const struct epoch_cache *cache, int32_t epoch, int64_t leo);

/* The epoch of the last entry, or -1. */
int32_t epoch_cache_latest(const struct epoch_cache *cache);

/* The epoch in which the record at `offset` was written, or -1. */
int32_t epoch_cache_epoch_at(const struct epoch_cache *cache, int64_t offset);

/* Drops the epochs that start at or after `leo`. */
void epoch_cache_truncate_from_end(struct epoch_cache *cache, int64_t leo);

void epoch_cache_free(struct epoch_cache *cache);
