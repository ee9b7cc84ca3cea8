/* The journal: an array with an entry for each batch of a log, cut into segments that are named by
 * their base offsets. An entry's index counts from the start of the journal, and is stored in no
 * entry. It changes when earlier segments are rewritten. */
#pragma once

#include "replication/log/dir.h"
#include "replication/log/entry.h"

enum { JOURNAL_WINDOW_ENTRIES = 512 };

struct segment {
    uint64_t base_offset;
    uint64_t first_index;
    uint32_t generation; /* Only generation 0 is appended to. */
    uint32_t removed_count; /* Entries of no live file that its last merge had to leave. */
    bool rolled; /* The next entry starts a new segment. */
    bool dirty; /* Changed since the last flush began. */
};

/* Entries that were read ahead. All journals of a store share one. */
struct journal_window {
    const struct journal *owner;
    uint64_t first_index;
    uint64_t count;
    uint8_t bytes[JOURNAL_WINDOW_ENTRIES * ENTRY_BYTES];
};

struct journal {
    struct log_dir *dir;
    struct journal_window *window;
    struct segment *segments; /* Outside recovery, none is empty. */
    size_t segment_count;
    uint64_t count; /* Of entries, damaged and missing ones too. */
};

/* Where a batch starts. */
struct journal_place {
    uint64_t offset;
    uint64_t index;
};

static inline struct disk_file segment_file(const struct segment *segment)
{
    return (struct disk_file){DISK_FILE_SEGMENT, segment->base_offset, segment->generation};
}

void journal_free(struct journal *journal);

/* Drops what was read ahead. */
void journal_drop_read_ahead(struct journal *journal);

/* Notes a segment that starts after the last entry, whatever its `first_index`. No I/O. */
void journal_add_segment(struct journal *journal, struct segment segment);

/* Takes the `count` segments from `first` to be that one alone, with `entry_count` entries. Returns
 * by how much later indexes change. No I/O. */
int64_t journal_join(struct journal *journal, struct segment *first, size_t count,
                     uint64_t entry_count);

/* The index after the last entry of a segment. */
uint64_t journal_segment_end(const struct journal *journal, const struct segment *segment);

/* The segment that holds entry `index`. */
struct segment *journal_segment_of(const struct journal *journal, uint64_t index);

/* The segment that holds `offset`, which is below LEO. */
struct segment *journal_segment_at(const struct journal *journal, uint64_t offset);

/* Starts a new segment if the last has `segment_entries`, or may not grow. After -ENOSPC nothing
 * has changed. */
int journal_append(struct journal *journal, const struct entry *entry, uint32_t segment_entries);

/* Where the last entry is stored. */
struct extent journal_last_extent(const struct journal *journal);

int journal_overwrite(struct journal *journal, uint64_t index, const struct entry *entry);

/* Writes the entries from `index` on over themselves. */
int journal_rewrite(struct journal *journal, uint64_t index);

/* Keeps `count` entries. It works from the end, so a process crash leaves a prefix. */
int journal_cut(struct journal *journal, uint64_t count);

/* Reads the entry at `place`, and those after it into the window. One that is missing, damaged or
 * has another offset gives -EBADMSG. `cold` is as for log_dir_read(). */
int journal_read(struct journal *journal, struct journal_place place, struct entry *entry,
                 struct extent *cold);

/* Reads one entry, whatever its offset. */
int journal_probe(struct journal *journal, uint64_t index, struct entry *entry,
                  struct extent *cold);

/* Finds the first batch of `time_ms` or later among the first `count`, or else their end. If damage
 * hides it, returns -EBADMSG and the place of the first entry in that run of damaged ones. */
int journal_find_time(struct journal *journal, int64_t time_ms, uint64_t count,
                      struct journal_place *place, struct extent *cold);

/* Reads the batch that holds the place's offset, which is below LEO, and moves the place to its
 * start. The place's index is a guess that saves the search. Damage is as for
 * journal_find_time(). */
int journal_locate(struct journal *journal, struct journal_place *place, struct entry *entry,
                   struct extent *cold);
