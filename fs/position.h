/* Where a descriptor without O_APPEND may write. Every write lands at the end, so its position only
 * tells an append from an attempt to overwrite. It is an append if it starts where the descriptor's
 * last write ended, or beyond that at a size which the file has had since it was opened.
 *
 * append.c asks about each such write, and attributes.c about each size that it gives the kernel.
 */
#pragma once

#include "fs/request.h"

struct open_file;

/* Part of an open_file. */
struct write_position {
    uint64_t opened_size;
    uint64_t written_end; /* Where its last write ended, if it has written. */
    uint64_t sought_end; /* Where its last lseek(SEEK_END) led; or 0. */
    bool written;
    bool outdated; /* `written_end` was restored, and whole lines may have followed unsaved. */
    bool tracked; /* It has `shown`. */

    struct shown_sizes *shown; /* Of its file. NULL if it only reads, or has O_APPEND. */
    struct write_position *prev, *next; /* Among the positions with the same `shown`. */
};

/* `request->flags` are those of the open. */
void position_open(struct open_file *open_file, const struct request *request);
void position_close(struct fs *fs, struct open_file *open_file);

/* The sizes that were shown are not saved. position_check() stands in for them. */
void position_code(struct codec *codec, struct write_position *position);
void position_restore(struct fs *fs, struct open_file *open_file);

/* Whether a write is known to be an append, without asking for the file's size. */
bool position_continues(const struct request *request);

/* For any other write: gets the size, and runs `append` or refuses the write. */
void position_check(struct request *request, request_step *append);

/* The write has succeeded. */
void position_advance(const struct request *request);

/* The size for the reply to a GETATTR, from the committed one. The kernel names a descriptor, in
 * `request->fh`, when it asks for the sake of lseek(SEEK_END). */
uint64_t position_size_for_getattr(const struct request *request, uint64_t size);

/* The same for a LOOKUP or CREATE, whose size no caller sees. */
uint64_t position_size_for_entry(const struct fs *fs, uint64_t number, uint64_t size);
