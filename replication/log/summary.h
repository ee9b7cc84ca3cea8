/* What the journal adds up to: the size of each file and the sequence of each producer. It keeps
 * two views, one at HW and one at LEO, and nothing per batch. No I/O. */
#pragma once

#include <uthash.h>

#include "replication/base/memory.h"
#include "replication/log/entry.h"

enum view { VIEW_HW, VIEW_LEO, VIEW_COUNT };

/* A boundary between batches. */
struct point {
    uint64_t offset;
    uint64_t index; /* Batches before it. */
    uint64_t live; /* Those of them that belong to files in the ledger. */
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
struct ledger_file {
    uint64_t id;
    struct file_end end[VIEW_COUNT];

    bool moved; /* It is in the ledger's list of that name. */
    bool dirty; /* Likewise. */
    bool sums_dirty; /* Its block checksums have changed since the last checkpoint began. */
    bool removed;
    bool kept; /* Removed, but still readable. */
    bool buried; /* Its tombstone is durable: recovery will not look for its bytes. */

    struct ledger_file *moved_prev, *moved_next;
    struct ledger_file *dirty_prev, *dirty_next;
    UT_hash_handle hh;
};

/* A node's last batch. A leader takes none from an incarnation that has been succeeded, so the
 * earlier ones need no record. */
struct ledger_producer {
    node_id node;
    struct last_batch {
        uint32_t incarnation;
        uint64_t sequence;
    } last[VIEW_COUNT];
};

/* A zeroed ledger is that of an empty journal. */
struct ledger {
    struct point at[VIEW_COUNT];
    struct ledger_file *files;
    struct ledger_file *moved; /* Has every file whose two views differ, and perhaps others. */
    struct ledger_file *dirty; /* Files written since the last flush began. */
    struct ledger_producer *producers; /* In order of first appearance. */
    size_t producer_count;

    uint64_t file_bytes; /* See ledger_file_bytes(). */
    bool file_bytes_known;
};

void ledger_free(struct ledger *ledger);

/* These two return NULL if there is none. */
struct ledger_file *ledger_file(const struct ledger *ledger, uint64_t id);
struct ledger_producer *ledger_producer(const struct ledger *ledger, node_id node);

/* These two add an empty one, which must be new. */
struct ledger_file *ledger_add_file(struct ledger *ledger, uint64_t id);
struct ledger_producer *ledger_add_producer(struct ledger *ledger, node_id node);

void ledger_drop_file(struct ledger *ledger, struct ledger_file *file);
void ledger_note_moved(struct ledger *ledger, struct ledger_file *file);
void ledger_set_dirty(struct ledger *ledger, struct ledger_file *file, bool dirty);
void ledger_mark_removed(struct ledger *ledger, struct ledger_file *file);

/* The sizes at LEO of the files that have not been removed. Only the first call adds them up, and
 * the first after a rewind. */
uint64_t ledger_file_bytes(struct ledger *ledger);

struct file_end ledger_end_after(struct file_end before, const struct entry *entry);

/* Whether no batch up to that view is of a removed file. Then none can have been merged, here or on
 * another replica. */
static inline bool ledger_whole(const struct ledger *ledger, enum view view)
{
    return ledger->at[view].live == ledger->at[view].index;
}

/* Moves one view past the next entry. It adds no file. */
void ledger_apply(struct ledger *ledger, enum view view, const struct entry *entry);

/* Moves HW to LEO. */
void ledger_commit_all(struct ledger *ledger);

/* Moves HW to a LEO that has been rewound past it. `moved` stays as it is. */
void ledger_lower_hw(struct ledger *ledger);

/* Move LEO back, to HW or to the start. The files that shrink are in `moved` afterwards. */
void ledger_rewind_to_hw(struct ledger *ledger);
void ledger_rewind_to_start(struct ledger *ledger);
