/* What a leader knows of its replicas. leader.c fills it in, for .state and the metrics. */
#pragma once

#include "replication/base/base.h"

struct replica_status {
    node_id node;
    bool known; /* Whether it has fetched in this epoch. If not, `leo` means nothing. */
    uint64_t leo; /* The remote LEO; for the leader, its own. */
    uint64_t lag_ms; /* Since it was last caught up. */
};

struct leader_status {
    node_id leader; /* Whose view this is, or 0 if none was ever heard. */
    uint64_t leo;
    uint64_t hw;
    uint32_t replica_count;
    struct replica_status replicas[ASSIGNED_MAX]; /* In the order of the assignment. */
};
