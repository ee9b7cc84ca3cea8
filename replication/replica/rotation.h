/* What a partition's leader does about rotate.* and retention.*: one command at a time for each. */
#pragma once

#include "replication/base/call.h"
#include "replication/base/settings.h"

struct local;
struct node;

/* Both hold a reference to their partition while they are busy. */
struct rotator {
    bool busy;
    bool reported; /* That this rotation is held up. */
    int32_t epoch; /* In which it was proposed. */
    struct call call;
};

struct retention {
    bool busy;
    struct call call;

    /* For files that are dated in the future: those rotated up to this index of the metadata were
     * there at this time of the monotonic clock, which may be before its start. */
    uint64_t bound_index;
    int64_t bound_ms;
};

uint64_t rotation_step(struct local *local);
uint64_t retention_step(struct local *local);

/* A user has changed these settings of a partition, or with 0 of the defaults. */
void retention_review(struct node *node, uint32_t partition, uint32_t given);
