/* Copies segments into one draft, merging the entries of removed files on the way. merge.c runs it
 * on a worker: it touches only the disk. */
#pragma once

#include "replication/base/disk.h"
#include "replication/log/disk_file.h"

enum { COMPACTION_INPUTS_MAX = 4 };

struct compaction {
    struct disk *disk;
    const char *path; /* Of the log. */
    uint32_t id;

    /* Neighbours, in order. No more are taken once the draft has `enough_entries`. */
    struct compaction_input {
        struct disk_file disk_file;
        uint64_t entry_count;
    } inputs[COMPACTION_INPUTS_MAX];
    size_t input_count;
    uint64_t enough_entries;
    int64_t expired_ms; /* For the merger. */

    /* Every other file in the inputs has been removed. They are sorted here. */
    uint64_t *live_files;
    size_t live_file_count;

    /* The results. A damaged or missing entry keeps its place, for a repair to fill. */
    size_t taken_count;
    uint64_t entry_count;
    uint64_t live_count;
    uint64_t damaged_count;
};

/* On success the draft is synced, and on failure gone. */
int compaction_run(struct compaction *compaction);
