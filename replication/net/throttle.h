/* Lets each kind of problem through once a minute, as a bad peer repeats it with every dial.
 * link_table.c has one for each peer. */
#pragma once

#include "replication/base/base.h"

enum { THROTTLE_KINDS_MAX = 16, THROTTLE_QUIET_MS = 60000 };

/* A zeroed throttle is ready for use. */
struct throttle {
    struct {
        int kind;
        uint64_t quiet_until_ms;
    } recent[THROTTLE_KINDS_MAX];
};

bool throttle_admit(struct throttle *throttle, int kind, uint64_t now_ms);
