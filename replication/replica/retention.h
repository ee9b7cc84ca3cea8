/* What a partition's leader does about retention.*: one command at a time. node/ steps it. */
#pragma once

#include "replication/base/call.h"

struct replica;

/* It holds a reference to its partition while its call is pending. */
struct retention {
    struct call call;

    /* For files that are dated in the future: those rotated up to this index of the metadata were
     * there at this time of the monotonic clock, which may be before its start. */
    uint64_t bound_index;
    int64_t bound_ms;
};

uint64_t retention_step(struct replica *replica);
