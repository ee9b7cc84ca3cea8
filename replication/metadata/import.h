/* What the metadata knows of a partition that `isrfs mirror` or `isrfs restore` makes as a copy of
 * another. apply_import.c changes it.
 *
 *     NONE --> RESTORING ---> RESTORED
 *     NONE --> FIRST_COPY --> MIRROR <--> UPDATING       A release takes either to NONE.
 *
 * A copy is unfinished until it has once been whole. If a user removes a file before, it is
 * SPOILED. */
#pragma once

#include "replication/base/cluster.h"

/* These numbers are stored. */
enum import_state {
    IMPORT_NONE,
    IMPORT_RESTORING,
    IMPORT_FIRST_COPY,
    IMPORT_SPOILED, /* It can only be removed. */
    IMPORT_MIRROR,
    IMPORT_RESTORED, /* An ordinary partition, which remembers its archive. */
    IMPORT_UPDATING, /* A mirror whose names have changed, and may be ahead of its records. */
};

struct import_source {
    char cluster[CLUSTER_ID_BYTES + 1];
    uint32_t partition;
    char name[PARTITION_NAME_BYTES_MAX + 1];
};

struct import {
    enum import_state state;
    struct import_source source;
    uint64_t index; /* Of the source's metadata, in the latest manifest that has been acted on. */

    /* The latest moment of the source that the copy has had whole: its HW and its time. */
    uint64_t offset;
    int64_t time_ms;

    uint64_t gap_file; /* An id that no file has, for the batches that stand for removed ones. */
};

static inline bool import_unfinished(enum import_state state)
{
    return state >= IMPORT_RESTORING && state <= IMPORT_SPOILED;
}

static inline bool import_is_mirror(enum import_state state)
{
    return state == IMPORT_MIRROR || state == IMPORT_UPDATING;
}

/* Whether it refuses other writers. */
static inline bool import_under_way(enum import_state state)
{
    return import_unfinished(state) || import_is_mirror(state);
}

static inline bool import_takes_steps(enum import_state state)
{
    return import_under_way(state) && state != IMPORT_SPOILED;
}

static inline bool import_same_source(const struct import_source *a, const struct import_source *b)
{
    return a->partition == b->partition && strcmp(a->cluster, b->cluster) == 0;
}
