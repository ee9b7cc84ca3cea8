/* What the replicas of one node share: the data directory, the store of logs, and the watch on disk
 * space. node/ builds it. It never calls the client directly, but tells it of events through an
 * observer. */
#pragma once

#include "replication/replica/disk_space.h"
#include "replication/replica/periodic_scrub.h"
#include "replication/replica/self_repair.h"
#include "replication/replica/storage.h"
#include "replication/replica/storage_sync.h"
#include "replication/runtime/runtime.h"

/* The events of a replica that affect its readers. node/wiring.c passes them to the client. */
struct replica_observer {
    /* The log is open, and may hold less than it once showed. */
    void (*on_opened)(struct local_partition *local);

    /* The log has failed, and is about to be closed and recovered. */
    void (*on_reopening)(struct local_partition *local);

    /* The log is about to be closed, for whatever reason. */
    void (*on_closing)(struct local_partition *local);

    /* Nothing on the disk says how much this node has shown of the partition. */
    void (*on_history_lost)(struct local_partition *local);

    /* Records below HW have been cut off. */
    void (*on_truncated)(struct local_partition *local);

    /* The replica has moved away, and its log is closed. */
    void (*on_dropped)(struct local_partition *local);

    /* Whether a removed file must stay readable. replica_log_remove_file() ends that. */
    bool (*is_pinned)(const struct local_partition *local, uint64_t file);
};

struct replica_manager_options {
    const struct replica_observer *observer;
    const char *lost_directory;
    uint64_t disk_warn_percent;
    uint64_t scrub_ms;
    uint32_t descriptors_max;
    uint32_t segment_entries;
    uint32_t flush_jobs;
};

struct replica_manager {
    struct runtime *runtime;
    const struct replica_observer *observer;
    struct storage storage;
    struct storage_sync sync;
    struct log_store *store;
    struct disk_monitor space;
    struct periodic_scrub scrub;
    struct self_repair self_repair;
    uint32_t repair_task_count; /* In all replicas. */
};

/* Takes over `storage`, which is open. */
void replica_manager_init(struct replica_manager *manager, struct runtime *runtime,
                          const struct storage *storage,
                          const struct replica_manager_options *options);
void replica_manager_free(struct replica_manager *manager);

/* Replays the write-ahead ring, before any log is opened. `bytes` is as in log_ring_options. */
int replica_manager_open_ring(struct replica_manager *manager, uint64_t bytes,
                              struct problem *problem);

/* Looks through the logs on the disk. It deletes those of partitions that were removed, and marks
 * as stray those of partitions that are no longer assigned here. */
void replica_manager_sweep(struct replica_manager *manager);
