/* Tells the metadata where a removed file's records ended, which only the partition's leader knows.
 * Cursors need that to report what they have lost with the file, and to forget it afterwards. */
#pragma once

#include "replication/base/call.h"

struct replica;

struct removed_end {
    struct call call;
};

/* A part of the partition's step. Returns its deadline. */
uint64_t removed_end_step(struct replica *replica);
