/* Which of a partition's records a stream shows: those of a live file and its rotated forebears,
 * those of one rotated file, or all. No I/O. */
#pragma once

#include "replication/controller/metadata.h"

/* Zeroed, it selects every file. */
struct selection {
    uint64_t id;
    bool lineage; /* Whether `id` is a lineage's or a single file's. */
};

struct selection selection_of(const struct meta_file *file);

bool selection_has(struct selection selection, const struct meta_file *file);

/* The file by which it goes. NULL if that was removed, or for every file. */
const struct meta_file *selection_head(const struct metadata *metadata, struct selection selection);

/* Whether its file was removed. */
bool selection_gone(const struct metadata *metadata, struct selection selection);

/* The offset below which retention has taken all of its records, or 0. */
uint64_t selection_kept_from(const struct metadata *metadata, uint32_t partition,
                             struct selection selection);
