/* The state of one open log, and the operations on it that the other files of this directory build
 * on. Code outside the directory uses log.h.
 *
 * Except in the middle of recovery or a truncation, these hold:
 *
 *     checkpoint.hw <= state.hw <= state.leo
 *     checkpoint.hw <= checkpoint.recovery_point <= state.flushed <= state.leo
 */
#pragma once

#include "replication/log/checkpoint.h"
#include "replication/log/log.h"
#include "replication/log/ring_record.h"

struct checkpoint_state {
    /* As in the checkpoint on the disk. A fall of the recovery point is durable before any cut, so
     * a power cut cannot bring back a checkpoint that vouches for truncated records. */
    uint64_t hw;
    uint64_t recovery_point;
    bool stale; /* It names segments that have been rewritten since. */

    bool wanted; /* The next flush is to write one. */

    /* HW and the recovery point of the last one that was begun. The tail is measured from here, so
     * a checkpoint that a full disk skipped is not tried again at every append. */
    struct batch_boundary attempted[VIEW_COUNT];

    /* For a cut. Until the flushes end, the disk may have a higher recovery point. */
    bool lowering;
};

/* Work for the next flush, besides the data files, segments and directory that are marked dirty. */
struct unsynced {
    bool epochs; /* The epoch file is out of date. */
    bool bookmark;
    bool repaired_sums; /* Block checksums, which otherwise wait for a checkpoint. */
    struct buffer obsolete; /* Disk files to delete, once a checkpoint without them is durable. */
};

/* What is under way. */
struct awaited {
    bool files; /* A flush of the log's own files. */
    bool ring; /* A sync of the ring that somebody has asked for. */

    /* Appends wait for these two: a flush of the files that begins after flush_suspend_appends(),
     * and the ring's record of a new epoch or a truncation. */
    bool suspension;
    bool ring_end;
};

struct log {
    struct log_store *store;
    struct log_observer observer;
    struct log_state state;

    struct log_dir dir;
    struct journal journal;
    struct log_summary summary;
    struct epoch_cache epochs;
    bool tail_damaged; /* As in struct bookmark. */
    struct checkpoint_state checkpoint;
    struct unsynced unsynced;
    struct awaited awaited;
    struct ring_key ring_key;
    uint32_t prefetch_count; /* Prefetches and evictions under way. */

    /* Each is private to the file of its name. A job must not use them once the log is closed. */
    struct flush *flush; /* NULL unless one is under way. */
    struct flush_scheduler *flush_scheduler;
    struct marks *marks;
    struct merge *merge;
    struct removals *removals;
    struct ring_user *ring_user;

    /* The store's. A closed log stays in memory until its jobs have ended. */
    uint32_t job_count;
    bool closed;
    bool delete_pending; /* log_store_remove() waits for the jobs. */
    UT_hash_handle hh;
};

/* Brings `state` up to date with the summary, the checkpoint and what is awaited. */
void log_publish(struct log *log);

void log_report(struct log *log, const struct problem *problem);

/* Records and reports the log's first failure, and returns it. `action` completes "cannot ...". */
int log_fail(struct log *log, int rc, const char *action);

/* The last entry of the epoch cache, or {-1, -1}. */
struct epoch_entry log_latest(const struct log *log);

/* Writes the bookmark, without a sync. The second is for a HW that is about to be published. */
int log_store_bookmark(struct log *log);
int log_store_bookmark_at(struct log *log, uint64_t hw);

/* Moves a view of the summary forward to `offset`, by reading the journal. An error leaves it at
 * the entry that could not be read. */
int log_advance(struct log *log, enum view view, uint64_t offset);

/* Makes sure that the next start cuts off damage at or above HW. */
void log_note_tail_damage(struct log *log);

/* Makes the next reads go to the disk. */
void log_drop_read_ahead(struct log *log);

/* NULL if the file is unknown, or removed and not kept. */
struct log_summary_file *log_readable_file(const struct log *log, uint64_t id);

/* What a checkpoint is made from, or read into. */
static inline struct checkpoint log_contents(struct log *log)
{
    return (struct checkpoint){log->dir.id, &log->summary, &log->journal, &log->epochs};
}
