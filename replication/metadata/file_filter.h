/* Which of a partition's records a stream shows: those of a live file and its rotated forebears,
 * those of one rotated file, those of a cursor's files, or all. No I/O. */
#pragma once

#include "replication/metadata/metadata.h"

/* Zeroed, it selects every file. */
struct file_filter {
    uint64_t id;
    bool chain; /* Whether `id` is a lineage's or a single file's. */

    /* If set, the cursor's files are selected, and `id` is only the one that was opened, or 0. */
    uint64_t cursor;
};

struct file_filter file_filter_of(const struct meta_file *file);

static inline bool file_filter_is_all(struct file_filter filter)
{
    return !filter.id && !filter.cursor;
}

/* The offset from which it selects a file's records, or NEVER if it selects none. */
uint64_t file_filter_from(const struct metadata *metadata, struct file_filter filter,
                          const struct meta_file *file);

static inline bool file_filter_has(const struct metadata *metadata, struct file_filter filter,
                                   const struct meta_file *file)
{
    return file_filter_from(metadata, filter, file) != NEVER;
}

/* The file by which it goes. NULL if that was removed, or for every file. */
const struct meta_file *file_filter_head(const struct metadata *metadata,
                                         struct file_filter filter);

/* Whether its file, or its cursor, was removed. */
bool file_filter_gone(const struct metadata *metadata, struct file_filter filter);

/* The offset below which retention has taken all of its records, or 0. */
uint64_t file_filter_kept_from(const struct metadata *metadata, uint32_t partition,
                               struct file_filter filter);
