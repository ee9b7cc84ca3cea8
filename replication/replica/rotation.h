/* Carries out the rotate.* settings on a partition's leader, with a command for each file. node/
 * steps it. */
#pragma once

#include "replication/runtime/proposal_group.h"

struct replica;

/* It holds a reference to its partition while its call is pending. */
struct rotation_state {
    bool reported; /* An error has said that this rotation is held up. */
    int32_t epoch; /* In which it was proposed. */
    struct proposal_group group;
};

uint64_t rotation_step(struct replica *replica);
