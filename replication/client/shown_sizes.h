/* The file `sizes`, in which size_cache.c stores each size that it has shown and that is larger
 * than the local replica's. With it, a restarted node can tell the files that it holds whole from
 * those of which it lacks bytes. It is never synced, because a host that has rebooted may show
 * less. */
#pragma once

#include "replication/base/disk.h"

struct shown_size {
    uint64_t file;
    uint64_t size;
    int64_t time_ms;
    int32_t unclean_epoch; /* The partition's, at the time: a later one voids this size. */
};

struct shown_sizes {
    struct disk *disk; /* NULL until it is opened. */
    int fd; /* Or a negative errno, which every write then returns. */
    uint32_t slot_count;
    struct buffer free_slots; /* uint32_t, each from 1 to `slot_count`. */
};

/* Calls `visit` for each stored size, which returns whether it takes the slot; and with NULL for
 * whatever could not be read, before that is erased. Slots count from 1. */
void shown_sizes_open(struct shown_sizes *sizes, struct disk *disk, const char *directory,
                      bool (*visit)(void *context, uint32_t slot, const struct shown_size *shown),
                      void *context);
void shown_sizes_close(struct shown_sizes *sizes);

/* Takes a slot first, if `*slot` is 0. */
int shown_sizes_write(struct shown_sizes *sizes, uint32_t *slot, struct shown_size shown);

void shown_sizes_erase(struct shown_sizes *sizes, uint32_t slot);

/* Lets a slot be used again. What it holds stays until then, and is still true. */
void shown_sizes_release(struct shown_sizes *sizes, uint32_t slot);
