/* The unfinished line of one descriptor, for its appender. This decides which bytes of a write are
 * sent and which are kept back, and sees that a failed write splices no line.
 *
 * After a failure some programs write the same bytes again, and others go on with the next ones.
 * The next write shows which: a repeat begins with the failed write's first line. Without one, what
 * is left of the broken line goes to lost+found, and sending resumes at the start of a line.
 *
 * A write that times out stays queued, since it may be in a log already. If the next one begins
 * with all the bytes that it queued, those are not sent a second time. The kernel splits a long
 * write by pages, so a repeat from another address can come in two parts. The first is held until
 * the next write shows whether it was one. If it was not, it is sent after all. */
#pragma once

#include "replication/base/memory.h"

struct producer;

/* Bytes that write() took and that will not be sent, on their way to lost+found. */
struct unsent {
    uint64_t chain;
    uint32_t user;
    bool whole_lines; /* A queue of acks=close, rather than part of one line. */
    const char *reason; /* A constant clause, such as "its writer was killed". */
    struct slice bytes;
    size_t doubtful_size; /* So many of the first were sent, and may be in the file after all. */
};

/* How a write is divided. What follows these two parts is kept back. */
struct cut {
    size_t skipped; /* The rest of a line whose start is lost, unless `repeated`. */
    bool repeated; /* The skipped bytes are those of a write that timed out. */
    bool held; /* They are only the first part of those. */
    size_t sent;
    bool one_record;
};

/* The first bytes of a write, by which its repeat is known. */
struct write_prefix {
    size_t size;
    uint32_t checksum;
    uint32_t head_checksum; /* Of as many as the first part of any split write has. */
};

/* What is remembered of a write, in case it fails. */
struct write_outline {
    struct write_prefix first_line; /* Empty if the write is whole lines. */
    struct write_prefix repeated; /* What an earlier try has queued. */
    struct write_prefix queued; /* All but what is kept back. */
    bool began_headless;
    bool began_mid_line;
    bool ends_mid_line;
};

struct partial_line {
    struct producer *producer;
    uint64_t chain;
    uint64_t serial; /* Its appender's, by which the ledger holds `kept` and `held`. */
    uint32_t user; /* Who wrote last. `kept` and `held` count in that user's budgets. */
    struct buffer kept; /* Shorter than PARTIAL_LINE_BYTES_MAX. */
    bool headless; /* The start of the present line is lost. Nothing is kept meanwhile. */
    bool skipping; /* The last write was all from such a line, and went to lost+found. */

    /* The last write, if it failed in the middle of a line, and its negative errno. */
    struct write_outline failed;
    int failed_code;

    struct write_prefix timed_out; /* What the last write left queued, if it timed out. */
    struct buffer held; /* The last write, if it may be the first part of a repeat of that. */
    bool lone_newline; /* When a kept-back line was last continued, it was by a newline alone. */
};

/* If these bytes complete the repeat that the held ones began, lets go of those. */
void partial_line_match_held(struct partial_line *partial_line, struct slice bytes);

/* The held bytes are no repeat. The caller must write them, and free the buffer. */
struct buffer partial_line_take_held(struct partial_line *partial_line);

/* Comes before each write is cut: finds out whether it repeats a failed one. */
void partial_line_begin_write(struct partial_line *partial_line, uint32_t user, struct slice bytes);

struct cut partial_line_cut(const struct partial_line *partial_line, struct slice bytes);
struct write_outline partial_line_outline(const struct partial_line *partial_line,
                                          struct slice bytes, struct cut cut, bool start_queued);

/* The write is taken. If it had bytes to send, those that were kept back have gone with them. */
void partial_line_end_write(struct partial_line *partial_line, struct slice bytes, struct cut cut);

/* The write has failed, and what is kept back is as it was before. */
void partial_line_fail_write(struct partial_line *partial_line, struct write_outline outline,
                             int code);

/* The write has failed, but its lines stay queued. */
void partial_line_time_out(struct partial_line *partial_line, struct write_outline outline);

void partial_line_keep(struct partial_line *partial_line, struct slice bytes);
void partial_line_hold(struct partial_line *partial_line, struct slice bytes);
void partial_line_clear(struct partial_line *partial_line);

/* Saves in lost+found one part of a line of which another could not be written. */
void partial_line_save_broken(const struct partial_line *partial_line, struct slice bytes);

/* Saves what is kept back. The next write begins a line. */
void partial_line_abandon(struct partial_line *partial_line, const char *reason);

/* Saves what is kept back and, if there was any, the rest of its line as that is written. A write
 * that timed out is no longer queued. */
void partial_line_drop(struct partial_line *partial_line, const char *reason);

/* Saves what is kept back, and then the rest of its line as that is written. */
void partial_line_break(struct partial_line *partial_line);
