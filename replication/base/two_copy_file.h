/* A file with two copies of one storage envelope, a block apart and synced in turn, so that neither
 * a torn write nor a flipped bit loses it. storage.c and version_store.c keep their envelopes so.
 *
 * The envelope's first field is a 64-bit revision: of two sound copies, the higher counts. */
#pragma once

#include "replication/base/disk.h"
#include "replication/base/storage_envelope.h"

struct two_copy_file {
    struct disk *disk;
    const char *directory;
    const char *name;
    size_t stale_copy; /* The one that may be torn or out of date. */
};

/* Appends the envelope that counts to `envelope`. Returns 0, -ENOENT, -EBADMSG, -EPROTONOSUPPORT,
 * or the disk's error. */
int two_copy_file_read(struct two_copy_file *pair, struct buffer *envelope);

int two_copy_file_create(const struct two_copy_file *pair, struct slice envelope);

/* Call it between reading and writing, with the envelope that was read. After a crash or a failed
 * sync its copy may be only in the page cache. This writes and syncs the same bytes again, so that
 * the other copy can safely be overwritten. */
int two_copy_file_resync(const struct two_copy_file *pair, struct slice envelope);

/* Makes an envelope with a higher revision durable. It needs no free space. */
int two_copy_file_write(struct two_copy_file *pair, struct slice envelope);
