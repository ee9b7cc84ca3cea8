/* A file with two copies of one storage envelope, a block apart and synced in turn, so that neither
 * a torn write nor a flipped bit loses it. storage.c and version_store.c keep their records so.
 *
 * The record's first field is a 64-bit revision: of two sound copies, the higher counts. */
#pragma once

#include "replication/base/disk.h"
#include "replication/base/storage_envelope.h"

struct two_copy_file {
    struct disk *disk;
    const char *directory;
    const char *name;
    size_t weaker_copy; /* The one that may be torn or out of date. */
};

/* Appends the record that counts to `record`. Returns 0, -ENOENT, -EBADMSG, -EPROTONOSUPPORT, or
 * the disk's error. */
int two_copy_file_read(struct two_copy_file *pair, struct buffer *record);

int two_copy_file_create(const struct two_copy_file *pair, struct slice record);

/* Call it between reading and writing, with the record that was read. After a crash or a failed
 * sync its copy may be only in the page cache. This writes and syncs the same bytes again, so that
 * the other copy can safely be overwritten. */
int two_copy_file_secure(const struct two_copy_file *pair, struct slice record);

/* Makes a record with a higher revision durable. It needs no free space. */
int two_copy_file_write(struct two_copy_file *pair, struct slice record);
