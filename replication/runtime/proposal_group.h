/* Commands that are proposed together and awaited as one, so that they share the quorum's syncs.
 * Each takes effect or is refused by itself, in any order. Rotation and retention use it. */
#pragma once

#include "replication/base/call.h"
#include "replication/metadata/command.h"

struct runtime;

struct proposal_group {
    struct call call; /* Ends with 0 once every command has an outcome, or the node closes. */
    uint32_t count; /* Of those that have none yet. */
};

/* After call_begin() on the group's call. That never ends before this returns. */
void proposal_group_add(struct runtime *runtime, struct proposal_group *group,
                        const struct command *command);
