/* Opens a replica when the metadata assigns one to this node, and closes and deletes it when it
 * moves away. node/node_partition.c calls it. */
#pragma once

#include "replication/base/base.h"

struct replica;

/* A stray log is one on the disk whose partition is not assigned to this node. */
enum stray_log {
    STRAY_LOG_NONE,
    STRAY_LOG_FOUND, /* It has yet to be deleted or kept. */
    STRAY_LOG_KEPT, /* It may hold records that the replicas lack, and the operator was told. */
};

/* Opens or closes the log, as the assignment says. */
void replica_assignment_review(struct replica *replica);

/* Deletes a stray log, if the metadata allows that. */
uint64_t replica_assignment_step(struct replica *replica);
