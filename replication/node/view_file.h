/* A client's view on its disk, as DATA/view: the latest snapshot, and the updates since. home.c
 * writes each before it acts on it. So a restart finds its descriptors' files and its locks, and a
 * file under acks=local can be opened with no node in reach.
 *
 *     | CRC32C u32 | size u32 | an update of metadata/view.h | ...
 *
 * It is only a copy. What follows damage is ignored, and any node gives a new snapshot. While the
 * disk refuses it, the ledger has it instead, so that a full disk costs a restart nothing. */
#pragma once

#include "replication/base/timer.h"

struct ledger;
struct runtime;

struct view_file {
    struct runtime *runtime;
    struct ledger *ledger;
    char *directory;
    int fd; /* -1 until the first snapshot, and after a failure. */
    uint64_t retry_ms; /* When to try the disk again; 0 unless the ledger has the view. */
    uint64_t size;
    uint64_t snapshot_size;
    bool unsynced;
    struct timer timer;
    struct view_sync *sync; /* Under way, or NULL. */
};

/* Passes each stored update to `apply`, until that fails. */
void view_file_open(struct view_file *file, struct runtime *runtime, struct ledger *ledger,
                    const char *directory, int (*apply)(void *context, struct slice update),
                    void *context);
void view_file_close(struct view_file *file);

void view_file_add(struct view_file *file, struct slice update, bool is_snapshot);

/* Whether a new snapshot would be much smaller, or is needed after a failure. */
bool view_file_wants_snapshot(const struct view_file *file);
