/* The unfinished line of one descriptor, for its appender. This decides which bytes of a write are
 * sent and which are kept back, and sees that a failed write splices no line.
 *
 * After a failure some programs write the same bytes again, and others go on with the next ones.
 * The next write shows which: a repeat begins with the failed write's first line. Without one, what
 * is left of the broken line goes to lost+found, and sending resumes at the start of a line. */
#pragma once

#include "replication/base/memory.h"

struct partition;

/* Bytes that write() took and that will not be sent, on their way to lost+found. */
struct unsent {
    uint64_t lineage;
    uint32_t user;
    bool whole_lines; /* A queue of acks=close, rather than part of one line. */
    const char *reason; /* A constant clause, such as "its writer was killed". */
    struct slice bytes;
    size_t doubtful_size; /* So many of the first were sent, and may be in the file after all. */
};

/* How a write is divided. What follows these two parts is kept back. */
struct cut {
    size_t skipped; /* The rest of a line whose start is lost. */
    size_t sent;
    bool one_record;
};

/* What is remembered of a write, in case it fails. All zero if no line depends on it. */
struct write_outline {
    size_t first_line_size;
    uint32_t first_line_checksum;
    bool began_headless;
    bool began_mid_line;
    bool ends_mid_line;
};

struct piece {
    struct partition *partition;
    uint64_t lineage;
    uint32_t user; /* Who wrote last. */
    struct buffer kept; /* Shorter than PIECE_BYTES_MAX. */
    bool headless; /* The start of the present line is lost. Nothing is kept meanwhile. */
    bool skipping; /* The last write was all from such a line, and went to lost+found. */

    /* The last write, if it failed in the middle of a line, and its negative errno. */
    struct write_outline failed;
    int failed_code;
};

/* Comes first for each write: finds out whether it repeats a failed one. */
void piece_begin_write(struct piece *piece, uint32_t user, struct slice bytes);

struct cut piece_cut(const struct piece *piece, struct slice bytes);
struct write_outline piece_outline(const struct piece *piece, struct slice bytes, struct cut cut);

/* The write is taken. If it had bytes to send, those that were kept back have gone with them. */
void piece_end_write(struct piece *piece, struct slice bytes, struct cut cut);

/* The write has failed, and the piece is as it was before. */
void piece_fail_write(struct piece *piece, struct write_outline outline, int code);

void piece_keep(struct piece *piece, struct slice bytes);
void piece_clear(struct piece *piece);

/* Saves in lost+found one part of a line of which another could not be written. */
void piece_save_broken(const struct piece *piece, struct slice bytes);

/* Saves what is kept back. The next write begins a line. */
void piece_abandon(struct piece *piece, const char *reason);

/* Saves what is kept back, and then the rest of its line as that is written. */
void piece_break(struct piece *piece);
