/* Follows each replica's log, batch by batch, without reading its disk. taps.c reports what the
 * logs do. */
#pragma once

#include "tests/sim/oracle.h"

void replica_model_open(struct replica_model *replica, struct log *log);
void replica_model_place(struct replica_model *replica, int32_t epoch);
void replica_model_append(struct replica_model *replica, const struct batch *batch,
                          const uint8_t *payload, bool certain);
void replica_model_append_merged(struct replica_model *replica, const struct batch *batch,
                                 bool certain);
void replica_model_commit(struct replica_model *replica, uint64_t hw);
void replica_model_truncate(struct replica_model *replica, uint64_t offset);
void replica_model_delete(struct replica_model *replica);

/* A cut has gone on down to `leo`. It may, over records that can have been merged. */
void replica_model_cut_removed(struct replica_model *replica, uint64_t leo);

/* It turns out to hold only the records below `leo`, and must have a reason. */
void replica_model_came_back_short(struct replica_model *replica, uint64_t leo);

/* How many of the history's first batches it holds. */
size_t replica_model_agreed(struct replica_model *replica);
