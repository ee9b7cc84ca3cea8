/* Watches the disk's free space, and tells the cluster when it is full. node/ steps it, and shows
 * the figures in .cluster. */
#pragma once

#include "replication/base/call.h"
#include "replication/base/disk.h"

struct replica_manager;

struct disk_monitor {
    uint64_t warn_percent; /* disk.warn.percent */

    struct disk_space figures; /* The last that were trusted. */
    uint64_t figures_stored_bytes; /* What the node had stored by then. */
    uint32_t percent; /* In use, of the bytes or the inodes, whichever is more. */
    bool inodes; /* The inodes are more used than the bytes, or have run out. */
    bool full; /* As last measured. A write that fails sets only the host's `disk_full`. */

    /* After such a write the disk counts as full whatever the figures say: until this time, or
     * until they show more room than `refused`, the figures at the failure. */
    uint64_t refused_until_ms;
    struct disk_space refused;

    /* The room for new replicas that its heartbeats tell of. It is a little less than there is, so
     * that they need not be sent for every batch. */
    uint64_t offered_bytes;

    uint64_t measured_ms;

    /* It measures again, before its time, when the host's counters reach these. */
    uint64_t check_stored_bytes;
    uint64_t check_stored_inodes;

    /* For file systems whose figures are rough until disk->settle() has run; see base/disk.h. */
    struct settling *settling; /* NULL unless under way. */
    uint64_t settled_stored_bytes; /* What the node had stored when the last one began. */
    uint64_t settled_ms; /* When that ended. */

    struct call proposal;
};

/* Measures again unless that was just done. For a leader that is about to append. */
void disk_space_review(struct replica_manager *manager);

uint64_t disk_space_step(struct replica_manager *manager);

void disk_space_close(struct disk_monitor *space);
