/* The file `sizes`: for each file that this node has shown as larger than its own replica, that
 * size. It lets a restarted node tell the bytes that it lacks from the files that it holds whole.
 * It is never synced, because a host that has rebooted may show less. */
#pragma once

#include "replication/base/disk.h"

struct shown_size {
    uint64_t file;
    uint64_t size;
    int64_t time_ms;
    int32_t unclean_epoch; /* The partition's, at the time: a later one voids this size. */
};

struct sizes {
    struct disk *disk; /* NULL until it is opened. */
    int fd; /* Or a negative errno, which every write then returns. */
    uint32_t slot_count;
    struct buffer free_slots;
};

/* Calls `visit` for each stored size, which returns whether it takes the slot; and with NULL for
 * whatever could not be read, before that is erased. Slots count from 1. */
void sizes_open(struct sizes *sizes, struct disk *disk, const char *directory,
                bool (*visit)(void *context, uint32_t slot, const struct shown_size *shown),
                void *context);
void sizes_close(struct sizes *sizes);

/* Takes a slot first, if `*slot` is 0. */
int sizes_write(struct sizes *sizes, uint32_t *slot, struct shown_size shown);

void sizes_erase(struct sizes *sizes, uint32_t slot);

/* Lets a slot be used again. What it holds stays until then, and is still true. */
void sizes_release(struct sizes *sizes, uint32_t slot);
