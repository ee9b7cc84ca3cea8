/* The files in which lost_found.c saves unsent bytes:
 *
 *     lost+found/unfinished/TIME.SERIAL-UID-BYTES-PARTITION-FILE     part of one line
 *     lost+found/undelivered/TIME.SERIAL-UID-BYTES-PARTITION-FILE    one descriptor's queue
 *
 * Any user can make unfinished lines at will, so those are bounded. Their names alone say who has
 * how much, which makes the bound hold across restarts, and lets anyone delete them at any time.
 * When there is no room, a user displaces the newest copies of one who has more. */
#pragma once

#include "replication/base/disk.h"

enum { UNFINISHED_BYTES_MAX = 64 * MIB };

struct lost_found_file {
    struct lost_found_file *prev, *next;
    bool whole_lines;
    uint32_t user;
    char *name;
    struct buffer bytes;

    /* Results. */
    int rc; /* 0, -EDQUOT if the user has had a fair share, or what the disk said. */
    uint32_t displaced_count; /* Copies of other users that were deleted for this one. */
};

/* Both are released with free(). */
char *lost_found_file_directory(const char *lost_directory, bool whole_lines);
char *lost_found_file_name(const struct lost_found_file *copy, int64_t time_ms, uint32_t serial,
                           const char *partition, const char *file);

/* Durably writes a list of copies, and sets their results. An unfinished line is not written if it
 * would leave less than `reserve_bytes` free. It blocks, and no two calls may overlap. */
void lost_found_files_write(struct disk *disk, const char *lost_directory, uint64_t reserve_bytes,
                            struct lost_found_file *copies);

/* Lists a directory of copies. `order` gets a `const char *` into `names` for each, oldest first.
 */
int lost_found_files_list(struct disk *disk, const char *directory, struct buffer *names,
                          struct buffer *order);
