/* Takes up a replica when the metadata assigns one to this node, and gives it up. node/ calls it.
 */
#pragma once

#include "replication/base/base.h"

struct replica;

/* What a node without a replica still has on its disk. */
enum leftover { LEFTOVER_NONE, LEFTOVER_FOUND, LEFTOVER_KEPT };

/* Opens or closes the log, as the assignment says. */
void replica_assignment_review(struct replica *replica);

uint64_t replica_assignment_step(struct replica *replica);
