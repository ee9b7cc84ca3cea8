/* The one sequence of committed batches in each partition, and the only ways to take some back.
 * replica_model.c and oracle_metadata.c call it. */
#pragma once

#include "tests/sim/oracle.h"

/* A replica's HW has passed its `position`th batch. */
void history_commit(struct replica_model *replica, size_t position);

/* The partition has a new leader; `before` is how things stood. */
void history_elect(struct partition_model *partition, const struct leadership *before);
