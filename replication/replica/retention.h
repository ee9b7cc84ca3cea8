/* Enforces the retention.* settings on a partition's leader, with a command for each file. node/
 * steps it. */
#pragma once

#include "replication/runtime/proposal_group.h"

struct replica;

/* It holds a reference to its partition while its call is pending. */
struct retention {
    struct proposal_group group;

    /* A wrong clock may have dated files in the future. Those that were rotated up to `bound_index`
     * of the metadata take their age from `bound_ms` instead. That is on the monotonic clock, and
     * is negative for a time before that clock began. */
    uint64_t bound_index;
    int64_t bound_ms;
};

uint64_t retention_step(struct replica *replica);
