/* The envelope of what a node stores in its own small files, which are overwritten in place:
 *
 *     | CRC32C of the rest: 4 | length of what follows: 2 | format version: 1 | fields |
 */
#pragma once

#include "replication/base/codec.h"
#include "replication/base/disk.h"

/* Starts an envelope in an empty buffer, and returns the encoder for its fields. */
struct codec storage_envelope_begin(struct buffer *envelope);
void storage_envelope_finish(struct buffer *envelope);

/* Returns 0 and a decoder of the fields of the envelope at `position`; or -EBADMSG or
 * -EPROTONOSUPPORT. */
int storage_envelope_open(struct slice file, size_t position, struct codec *codec);

/* Writes an envelope into a file that exists, and syncs it. */
int storage_envelope_overwrite(struct disk *disk, const char *directory, const char *name,
                               struct slice envelope, uint64_t position);
