/* The stream of copy.h as a file: what `isrfs backup` writes and `isrfs restore` reads. It is
 * written and read once through, so it may be a pipe.
 *
 *     | "isrfs archive\n" | version 8 | frames |
 *     a frame:  | kind 8 | size of the body 32 | body | checksum 32 |
 *
 * A checksum covers the archive from its start, but for the earlier checksums. So a frame that is
 * missing, repeated or out of place is damage too. */
#pragma once

#include <stdio.h>

#include "tools/lib/copy.h"

/* These numbers are stored. */
enum archive_frame {
    ARCHIVE_MANIFEST_PART, /* More of it follows. */
    ARCHIVE_MANIFEST,
    ARCHIVE_RECORDS, /* From where the last ones ended. */
    ARCHIVE_END, /* No body. */
};

struct archive_writer {
    struct copy copy;
    FILE *file;
    bool begun;
    uint32_t checksum;
};

/* Nothing is written before the first frame. */
void archive_writer_init(struct archive_writer *writer, FILE *file);

/* Errors show in the file's state. */
void archive_write_frame(struct archive_writer *writer, enum archive_frame kind, struct slice body);

/* Passes on each frame once it is checked, and the end only if nothing follows it. */
int archive_read(FILE *file, struct copy *copy, struct problem *problem);
