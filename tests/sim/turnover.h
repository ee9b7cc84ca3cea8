/* Mounts of a client that come one after another, append a line and end. For fleet_test.c, and for
 * tests/bench/sessions.c. Every other one appends through its spool. */
#pragma once

#include "replication/base/base.h"

/* What the nodes hold afterwards, beyond what they held before. */
struct turnover {
    int64_t metadata_bytes;
    int64_t producers; /* In the replica that has gained most. */
};

struct turnover turnover_run(uint32_t session_count);
