/* Which of a partition's records a stream shows: those of a rotation chain, of one rotated file, of
 * a cursor's files, or all. Both the stream and the node that answers it ask here. No I/O. */
#pragma once

#include "replication/metadata/metadata.h"
#include "replication/wire/fetch_filter.h"

/* A live file stands for its whole chain, and a rotated one for itself. */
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

/* The file that it names, or the live file of its chain. NULL if that was removed, or if it selects
 * every file. */
const struct meta_file *file_filter_head(const struct metadata *metadata,
                                         struct file_filter filter);

/* Whether its file, or its cursor, was removed. */
bool file_filter_gone(const struct metadata *metadata, struct file_filter filter);

/* The offset below which retention has taken all of its records, or 0. */
uint64_t file_filter_kept_from(const struct metadata *metadata, uint32_t partition,
                               struct file_filter filter);
