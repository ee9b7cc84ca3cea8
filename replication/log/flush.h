/* How a log's files are made durable: the syncs of one flush, and the checkpoint that it may write.
 * flush_scheduler.c decides when a flush starts. Other files tell this one what has changed. */
#pragma once

#include "replication/log/disk_file.h"
#include "replication/log/summary.h"

struct log;

struct flush_result {
    bool succeeded; /* Every sync did. */
    bool renamed_checkpoint; /* Its new name is not durable until the next flush. */
};

struct flush_request {
    bool checkpoint;
    enum view recovery_point; /* Of that checkpoint. */
    void (*done)(struct log *log, struct flush_result result); /* Not called if the log closes. */
};

/* Starts syncing all that is dirty. Returns false, and never calls `done`, if nothing is. No other
 * flush of the log may be under way. */
bool flush_start(struct log *log, struct flush_request request);

/* The log is not appendable until a flush that starts after now has ended. */
void flush_suspend_appends(struct log *log);

/* The log has been truncated. A flush under way vouches only for what is left, and its checkpoint
 * is put off to the next one. */
void flush_note_cut(struct log *log);

/* A flush under way must not put its checkpoint in place, because the segments have changed. */
void flush_drop_checkpoint(struct log *log);

/* Has the first flush after the next checkpoint delete a file that only the present one needs. */
void flush_add_obsolete(struct log *log, struct disk_file disk_file);

/* Blocks until a checkpoint at HW is durable. All below HW must be durable already. */
int flush_store_checkpoint(struct log *log);

/* Deletes the obsolete files at once. The checkpoint must be durable and not stale. */
int flush_purge_obsolete(struct log *log);
