/* Tells the metadata where a removed file's records ended, which only the partition's leader knows.
 * Cursors need that to report what they have lost with the file, and to forget it afterwards. node/
 * steps it. */
#pragma once

#include "replication/base/call.h"

struct replica;

/* It holds a reference to its partition while its call is pending. */
struct removed_file_end {
    struct call call;
};

uint64_t removed_file_end_step(struct replica *replica);
