/* The file system, as the protocol sees it: the real one, or the simulator's.
 *
 * Calls block, may come from any thread, and return 0 or a count, or a negative errno. Nothing
 * survives a power cut until it is synced: a file's bytes and size by sync(), a name by
 * sync_directory(). Files are made with mode 0600, directories with 0700. */
#pragma once

#include <sys/types.h>

#include "replication/base/memory.h"

enum disk_mode { DISK_READ, DISK_WRITE, DISK_CREATE /* DISK_WRITE, making it if absent. */ };

struct disk {
    int (*open)(struct disk *disk, const char *path, enum disk_mode mode);
    void (*close)(struct disk *disk, int fd);

    /* Short only at the end of the file. Unless `wait`, bytes not in memory give -EAGAIN. */
    ssize_t (*read)(struct disk *disk, int fd, void *data, size_t size, uint64_t position,
                    bool wait);

    /* Writes everything, or fails having written any part. */
    int (*write)(struct disk *disk, int fd, const void *data, size_t size, uint64_t position);
    int (*truncate)(struct disk *disk, int fd, uint64_t size);
    int64_t (*size)(struct disk *disk, int fd);

    /* After a failure the unsynced bytes may read back well and yet never reach the disk, even if
     * a later sync succeeds. Only writing them again helps. */
    int (*sync)(struct disk *disk, int fd);

    int (*make_directory)(struct disk *disk, const char *path);
    int (*sync_directory)(struct disk *disk, const char *path);
    int (*rename)(struct disk *disk, const char *from, const char *to);

    /* Removes a file or an empty directory. */
    int (*remove)(struct disk *disk, const char *path);

    /* Appends each name in a directory, with its NUL, in no particular order. */
    int (*list)(struct disk *disk, const char *path, struct buffer *names);

    /* Drops a file from memory, but for what has yet to be written to the disk. It cannot fail. */
    void (*evict)(struct disk *disk, const char *path);

    /* Bytes that can still be written to the file system that holds `path`. */
    int64_t (*free_bytes)(struct disk *disk, const char *path);

    /* Bytes in use there, by anyone. */
    int64_t (*used_bytes)(struct disk *disk, const char *path);
};

/* The host's own file system. */
struct disk *disk_posix(void);

/* Appends a whole file to `content`. One larger than `size_max` gives -EFBIG. */
int disk_load(struct disk *disk, const char *path, size_t size_max, struct buffer *content);

/* Durably replaces `directory`/`name`: after any crash it holds the old content or the new. */
int disk_replace(struct disk *disk, const char *directory, const char *name, struct slice content);

/* Makes a directory and any missing parents, durably. One that exists is no error. */
int disk_ensure_directory(struct disk *disk, const char *path);
