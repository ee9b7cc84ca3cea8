/* What the files that implement log.h share. Nothing outside this directory includes it. */
#pragma once

#include "replication/log/checkpoint.h"
#include "replication/log/data.h"
#include "replication/log/log.h"

struct log_store {
    struct disk *disk;
    struct workers *workers;
    char *directory;
    char *lost_directory;
    uint32_t segment_entries;
    bool freed; /* It goes with its last log. */

    struct log *logs; /* By id: the open ones, and closed ones that still have jobs. */
    struct descriptors descriptors;
    struct journal_window journal_window;
    struct data_windows data_windows;
    struct buffer blocks; /* What log_read() returns. */
};

/* A pass of merging, and what it leaves to be deleted. See merge.c. */
struct merge {
    uint64_t next_offset; /* Where the next step starts. */
    uint64_t end_offset; /* 0 unless a pass is under way. */
    size_t tombstone_count; /* This many of the log's first are older than the pass. */
    bool checkpoint_asked;
    bool fruitful;

    struct merge_job *job; /* The one under way. */
    bool abandoned; /* Its input has changed since it began. */

    uint64_t excused; /* Waste that the last pass could do nothing about. */
    struct buffer obsolete; /* Parts to delete, once a checkpoint without them is durable. */
};

struct log {
    struct log_store *store;
    struct log_observer observer;
    struct log_state state;

    struct log_dir dir;
    struct journal journal;
    struct log_summary summary;
    struct epoch_cache epochs;

    /* Of the checkpoint on the disk. The reach falls only when the checkpoint is replaced durably,
     * so no older one that a power cut brings back can reach further. */
    uint64_t checkpoint_hw;
    uint64_t checkpoint_reach;
    struct point attempted[VIEW_COUNT]; /* HW and reach of the last checkpoint that was begun. */
    bool checkpoint_stale; /* It names segments that have been rewritten since. */

    struct flush *flush; /* The one under way. */
    bool flush_wanted;
    bool checkpoint_wanted;
    bool epochs_dirty; /* The epoch file is out of date. */
    bool bookmark_dirty; /* The next flush must sync the bookmark. */
    bool sums_repaired; /* The next flush must sync block checksums, checkpoint or not. */
    bool tail_damaged;

    bool suspect_stored; /* The mark is known to be durable. */
    bool strict_wanted;
    bool strict_stored; /* The mark exists, if perhaps not durably. */

    struct buffer removals; /* Ids of removed files for which there is work to do. */
    bool removing; /* A job is doing some. */
    struct buffer tombstones; /* Ids of the files that have one, and are no longer in the ledger. */
    struct merge merge;

    uint32_t prefetching_count;
    uint32_t job_count;
    bool closed;
    bool doomed; /* log_store_remove() waits for the jobs. */
    UT_hash_handle hh;
};

/* store.c */

/* Returns an empty log that has touched no disk, or NULL if the id is in use. */
struct log *store_add_log(struct log_store *store, const char *name, uint32_t id);

/* A job keeps its log allocated. Its done() must end with store_end_job(), which tells the observer
 * and may free the log. */
void store_submit(struct log *log, struct job *job);
void store_end_job(struct log *log);

/* Frees a closed log, unless it has jobs. */
void store_collect(struct log *log);

/* log.c */

/* Brings the public state up to date. */
void log_publish(struct log *log);

void log_report(struct log *log, const struct problem *problem);

/* Records and reports the log's first failure, and returns it. `action` completes "cannot ...". */
int log_fail(struct log *log, int rc, const char *action);

int log_store_bookmark(struct log *log);

/* Moves a view of the ledger forward to `offset`, by reading the journal. An error leaves it at the
 * entry that could not be read. */
int log_advance(struct log *log, enum view view, uint64_t offset);

/* Makes sure that the next start cuts off damage at or above HW. */
void log_note_tail_damage(struct log *log);

/* Drops what was read ahead. */
void log_forget(struct log *log);

static inline struct checkpoint log_parts(struct log *log)
{
    return (struct checkpoint){log->dir.id, &log->summary, &log->journal, &log->epochs};
}

/* flush.c */

/* Unsettles the log until a flush that begins after now has ended. */
void flush_unsettle(struct log *log);

/* Tells a flush under way that the log now ends at its new LEO, or that the strict mark changed. */
void flush_note_cut(struct log *log);
void flush_note_strict(struct log *log);

/* Starts a checkpoint if a start would have too much to replay. */
void flush_bound_tail(struct log *log);

/* Asks for a checkpoint that names the present segments. */
void flush_note_rewrite(struct log *log);

/* Blocks until a checkpoint at HW is durable. All below HW must be durable already. */
int flush_store_checkpoint(struct log *log);

/* merge.c */

/* Begins a pass if there is enough to gain, or carries one on. */
void merge_step(struct log *log);

/* Gives up the pass, because the journal changes below `offset`. */
void merge_note_change(struct log *log, uint64_t offset);

/* Makes the draft, which is durable and has `entry_count` entries, the next generation of `first`.
 * It replaces `count` segments. Points from `end_offset` on get their new indexes. A failure
 * changes nothing. */
int merge_adopt_draft(struct log *log, struct segment *first, size_t count, uint64_t entry_count,
                      uint64_t end_offset);

/* Deletes the obsolete parts at once. The checkpoint is durable and not stale. */
int merge_purge(struct log *log);

void merge_close(struct log *log);

/* marks.c */

/* For the end of a flush that began after the last log_set_strict(). */
void marks_settle_strict(struct log *log);

/* removal.c */

/* Notes that a file is removed. removal_start() does the rest. */
void removal_add(struct log *log, struct log_summary_file *file, bool keep);
void removal_start(struct log *log);

/* Leaves nothing of a file but the note that it has a tombstone. */
void removal_forget(struct log *log, uint64_t id);

/* Frees the space of files that were kept until the log closed. */
void removal_close(struct log *log);

/* recovery.c */

/* Reads the folder into an empty log, and mends it. It submits no job. */
int recovery_run(struct log *log, struct problem *problem);

/* repair.c */

/* Ends a repair whose writes gave `rc`, and returns what its caller should. */
int repair_conclude(struct log *log, int rc);

/* truncate.c */

/* Cuts the disk back to the ledger's LEO, for the files in its `moved` list. `old_hw` is the HW in
 * the bookmark. If HW exceeds LEO, it falls too. */
int truncate_disk(struct log *log, uint64_t old_hw, bool save);

/* lost.c */

/* Durably copies to lost+found what the files in the `moved` list hold beyond the ledger's LEO. */
int lost_save(struct log *log);

/* read.c */

/* Has a worker bring `cold`, and what will be read with it, into memory. Returns -EAGAIN. */
int read_cached(struct log *log, struct extent cold);

/* Reads and verifies the blocks that cover `span` into the store's buffer. Fails as log_read(). */
int read_blocks(struct log *log, const struct log_summary_file *file, struct span span, bool wait,
                struct damage *damage);

/* A file that can be read, or NULL. */
struct log_summary_file *read_file(const struct log *log, uint64_t id);
