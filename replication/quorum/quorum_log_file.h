/* The file that holds the quorum's log, DATA/quorum/journal. quorum_store.c calls it. Each part of
 * it is a block:
 *
 *     seal | seal | snapshot | entry | entry | ... | zeros
 *
 * Entries are appended. Any other change replaces the whole file at once. The zeros are written
 * beforehand: a sync that changes neither a file's size nor its blocks need not wait for the file
 * system's own journal.
 *
 * A seal, as the node's warnings call it, records how much of the file has been synced. It is
 * written after the sync. If it says 900 bytes, a bad block at 800 is damage to entries that may
 * have been acknowledged, and one at 900 is only a torn write. The two seals are overwritten in
 * turn, so that a crash can tear only one. */
#pragma once

#include "replication/quorum/quorum_log.h"

/* What reading the file found. */
struct quorum_scan {
    uint64_t sound_bytes; /* Where the first bad block starts, or the file ends. */
    bool damaged; /* Something that had been synced is gone. */
    bool seal_broken; /* Which by itself loses nothing. */
    struct quorum_position written; /* The last entry ever written; zero if not certain. */
};

struct quorum_log_file {
    struct disk *disk;
    char *directory;
    char *path;
    int fd; /* Negative until the file is resumed or rewritten. */
    uint64_t size; /* Without the zeros. */
    uint64_t zeros_end;
    uint64_t last_index; /* Of the last entry in the file. */
    uint64_t sealed_bytes; /* As the newer seal says. After any write, it equals `size`. */
    uint32_t next_seal; /* 0 or 1: the older, or the broken one. */
    bool seal_unsynced;
};

void quorum_log_file_init(struct quorum_log_file *file, struct disk *disk, const char *directory);
void quorum_log_file_close(struct quorum_log_file *file);

/* Fills an empty `log` with all that precedes the first bad block, and `content` with the file.
 * It writes nothing. A missing file gives -ENOENT. */
int quorum_log_file_read(struct quorum_log_file *file, struct buffer *content,
                         struct quorum_log *log, struct quorum_scan *scan, struct problem *problem);

/* Readies an undamaged file that was just read: cuts a torn tail, and makes the rest durable. */
int quorum_log_file_resume(struct quorum_log_file *file, struct slice content,
                           const struct quorum_log *log, struct problem *problem);

/* Durably replaces the file with `log`. */
int quorum_log_file_rewrite(struct quorum_log_file *file, const struct quorum_log *log,
                            struct problem *problem);

/* Durably adds the entries that `log` has gained, with one write and one sync. */
int quorum_log_file_append(struct quorum_log_file *file, const struct quorum_log *log,
                           struct problem *problem);

/* Makes the last seal durable. The next append would do it too. */
int quorum_log_file_sync(struct quorum_log_file *file, struct problem *problem);
