/* One look at a cluster, for `isrfs top`. */
#pragma once

#include "tools/lib/target.h"

struct top_replica {
    node_id node;
    bool in_sync;
    bool known; /* If not, the numbers mean nothing. */
    uint64_t leo;
    uint64_t lag_ms;
};

struct top_partition {
    char name[PARTITION_NAME_BYTES_MAX + 1];
    node_id leader;
    int64_t leader_epoch;
    uint32_t min_isr;
    uint64_t hw;
    uint64_t seen_ms;
    double rate; /* Records committed in a second; negative if it was not in the last sample. */
    uint32_t replica_count;
    struct top_replica replicas[ASSIGNED_MAX];
};

struct top_sample {
    struct problem problem; /* If its code is not 0, the rest is empty. */
    int64_t time_ms; /* Since 1970. */
    json_t *overview; /* As in fs/virtual/overview.h. */

    /* A range of the partitions: only those that can be shown are asked about. */
    size_t total, first, count;
    struct top_partition *partitions;
};

/* The range that is wanted. If not all partitions fit, those in trouble come first. */
struct top_window {
    size_t first;
    size_t rows; /* A partition takes one, and one for each replica. */
    size_t rows_for_sure; /* Fewer, since the cluster's troubles take rows too. */
};

/* `last` gives the rates. Either sample may be freed first. */
void top_sample_take(struct top_sample *sample, const struct target *target,
                     struct top_window window, const struct top_sample *last);
void top_sample_free(struct top_sample *sample);
