/* The frame around everything that the quorum stores:
 *
 *     u32 version | u32 size of the body | u32 CRC32C of those two and the body | body
 *
 * The checksum covers the version, so a flipped bit is not mistaken for a newer format. */
#pragma once

#include "replication/base/codec.h"
#include "replication/base/problem.h"

enum { QUORUM_STORE_VERSION = 1, QUORUM_BLOCK_HEADER_BYTES = 12 };

/* Starts a block at the end of `output`. Encode the body, then pass the result to the next. */
size_t quorum_block_begin(struct buffer *output);
void quorum_block_end(struct buffer *output, size_t start);

/* Takes a block from the front of `input`, and sets `body` to decode it. Gives -EBADMSG if it is
 * torn or damaged. One of another version gives -ENOTSUP, and a problem that names `path`. */
int quorum_block_take(struct slice *input, struct codec *body, const char *path,
                      struct problem *problem);

/* Describes a failed call to the disk, and returns `code`. */
int quorum_disk_problem(struct problem *problem, int code, const char *verb, const char *path);
