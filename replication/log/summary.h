/* What the journal adds up to: the size of each file and the sequence of each producer. It keeps
 * two views, one at HW and one at LEO, and nothing per batch. No I/O. */
#pragma once

#include <uthash.h>

#include "replication/base/client_id.h"
#include "replication/base/memory.h"
#include "replication/log/entry.h"

enum view { VIEW_HW, VIEW_LEO, VIEW_COUNT };

/* Of one client, a checkpoint keeps only so many producers: those that appended last. */
enum { CLIENT_PRODUCERS_MAX = 20000 };

/* A boundary between batches. */
struct batch_boundary {
    uint64_t offset;
    uint64_t index; /* Batches before it. */
    uint64_t live; /* Those of them that belong to files in the summary. */
    uint64_t bytes; /* Their length, removed ones too. */
    int64_t time_ms; /* Of the last. */
};

struct file_end {
    uint64_t size;
    int64_t time_ms;
    uint32_t partial_sum; /* Of the bytes after the last full block. */
    uint64_t offset; /* Just past its last record. */
    uint64_t batch_count;
};

/* A file with batches in the journal and no place here has been removed. */
struct log_summary_file {
    uint64_t id;
    struct file_end end[VIEW_COUNT];

    bool changed; /* It is in the summary's list of that name. */
    bool dirty; /* It is in the summary's list of that name. */
    bool sums_dirty; /* Its block checksums have changed since the last checkpoint began. */
    bool removed;
    bool kept; /* Removed, but still readable. */
    bool has_tombstone; /* Its tombstone is durable: recovery will not look for its bytes. */

    struct log_summary_file *changed_prev, *changed_next;
    struct log_summary_file *dirty_prev, *dirty_next;
    UT_hash_handle hh;
};

struct log_summary_producer {
    producer_id id;
    client_id client; /* 0 for a node's. */
    bool ended; /* See log_summary_end_producer(). */
    struct last_batch {
        uint64_t sequence;
        int64_t time_ms;
    } last[VIEW_COUNT];

    struct log_summary_producer *changed_prev, *changed_next; /* `prev` is NULL outside it. */
    UT_hash_handle hh;
};

/* A zeroed summary is that of an empty journal. */
struct log_summary {
    struct batch_boundary at[VIEW_COUNT]; /* HW is at most LEO, except during a truncation. */
    struct log_summary_file *files;
    struct log_summary_file
        *changed; /* Has every file whose two views differ, and perhaps others. */
    struct log_summary_file *dirty; /* Files written since the last flush began. */
    struct log_summary_producer *producers; /* In order of first appearance. */
    struct log_summary_producer *changed_producers; /* As `changed`. */

    uint64_t file_bytes; /* See log_summary_file_bytes(). */
    bool file_bytes_known;
};

void log_summary_free(struct log_summary *summary);

/* These two return NULL if there is none. */
struct log_summary_file *log_summary_file(const struct log_summary *summary, uint64_t id);
struct log_summary_producer *log_summary_producer(const struct log_summary *summary,
                                                  producer_id id);

/* These two add an empty one, which must be new. */
struct log_summary_file *log_summary_add_file(struct log_summary *summary, uint64_t id);
struct log_summary_producer *log_summary_add_producer(struct log_summary *summary, producer_id id);

/* Drops it as soon as its last batch is below HW, unless it has appended again by then. */
void log_summary_end_producer(struct log_summary *summary, struct log_summary_producer *producer);

/* Drops the producers that have been silent for PRODUCER_EXPIRY_MS, by the times in the log, and
 * those beyond CLIENT_PRODUCERS_MAX. */
void log_summary_expire_producers(struct log_summary *summary);

/* No producer of that client, or of a node if it is 0, was dropped that appended after this time.
 */
int64_t log_summary_forgotten_ms(const struct log_summary *summary, client_id client);

void log_summary_note_producer(struct log_summary *summary, struct log_summary_producer *producer);

void log_summary_drop_file(struct log_summary *summary, struct log_summary_file *file);
void log_summary_note_changed(struct log_summary *summary, struct log_summary_file *file);
void log_summary_set_dirty(struct log_summary *summary, struct log_summary_file *file, bool dirty);
void log_summary_mark_removed(struct log_summary *summary, struct log_summary_file *file);

/* The sizes at LEO of the files that have not been removed. Only the first call adds them up, and
 * the first after a rewind. */
uint64_t log_summary_file_bytes(struct log_summary *summary);

struct file_end log_summary_end_after(struct file_end before, const struct entry *entry);

/* Whether no batch up to that view is of a removed file. Then none can have been merged, here or on
 * another replica. */
static inline bool log_summary_all_live(const struct log_summary *summary, enum view view)
{
    return summary->at[view].live == summary->at[view].index;
}

/* Moves one view past the next entry. It adds no file. */
void log_summary_apply(struct log_summary *summary, enum view view, const struct entry *entry);

/* Moves HW to LEO. */
void log_summary_commit_all(struct log_summary *summary);

/* Moves HW to a LEO that has been rewound past it. `changed` stays as it is. */
void log_summary_lower_hw(struct log_summary *summary);

/* Move LEO back, to HW or to the start. The files that shrink are in `changed` afterwards. */
void log_summary_rewind_to_hw(struct log_summary *summary);
void log_summary_rewind_to_start(struct log_summary *summary);
