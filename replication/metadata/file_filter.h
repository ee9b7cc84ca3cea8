/* Which of a partition's records a stream shows: those of a live file and its rotated forebears,
 * those of one rotated file, those of a cursor's files, or all. No I/O. */
#pragma once

#include "replication/metadata/metadata.h"

/* Zeroed, it selects every file. */
struct selection {
    uint64_t id;
    bool lineage; /* Whether `id` is a lineage's or a single file's. */

    /* If set, the cursor's files are selected, and `id` is only the one that was opened, or 0. */
    uint64_t cursor;
};

struct selection selection_of(const struct meta_file *file);

static inline bool selection_is_all(struct selection selection)
{
    return !selection.id && !selection.cursor;
}

/* The offset from which it selects a file's records, or NEVER if it selects none. */
uint64_t selection_from(const struct metadata *metadata, struct selection selection,
                        const struct meta_file *file);

static inline bool selection_has(const struct metadata *metadata, struct selection selection,
                                 const struct meta_file *file)
{
    return selection_from(metadata, selection, file) != NEVER;
}

/* The file by which it goes. NULL if that was removed, or for every file. */
const struct meta_file *selection_head(const struct metadata *metadata, struct selection selection);

/* Whether its file, or its cursor, was removed. */
bool selection_gone(const struct metadata *metadata, struct selection selection);

/* The offset below which retention has taken all of its records, or 0. */
uint64_t selection_kept_from(const struct metadata *metadata, uint32_t partition,
                             struct selection selection);
