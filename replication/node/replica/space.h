/* What space.c knows of the disk. outlook.c reads the figures. */
#pragma once

#include "replication/partition/call.h"

struct space {
    uint64_t used_bytes, free_bytes; /* As last measured. */
    uint64_t check_ms;
    uint64_t check_stored_bytes; /* Look again when the node has stored this much in all. */
    bool proposing;
    struct call proposal;
};
