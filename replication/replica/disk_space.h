/* Watches the disk's free space, and tells the cluster when it is full. node/ steps it, and shows
 * the figures. */
#pragma once

#include "replication/base/call.h"
#include "replication/base/disk.h"

struct replica_manager;

struct space {
    uint64_t warn_percent; /* disk.warn.percent */

    struct disk_space figures; /* As last believed. */
    uint32_t percent; /* In use, of the bytes or the inodes, whichever is more. */
    bool inodes; /* It is they that are the more used, or that have run out. */
    bool full; /* The last verdict. A write that fails sets only the host's `disk_full`. */
    uint64_t refused_until_ms; /* Such a failure outweighs the figures until then, */
    struct disk_space refused; /* or until they are better than these. */

    uint64_t measured_ms;

    /* It looks again when the node has stored this much in all. */
    uint64_t check_stored_bytes;
    uint64_t check_stored_inodes;

    /* For rough figures. */
    struct settling *settling; /* NULL unless under way. */
    uint64_t settled_stored_bytes; /* What the node had stored when the last one began. */
    uint64_t settled_ms; /* When that ended. */

    struct call proposal;
};

/* For a leader that is about to append. */
void space_review(struct replica_manager *manager);

uint64_t space_step(struct replica_manager *manager);

void space_close(struct space *space);
