/* The file system, as the protocol sees it: the real one, or the simulator's.
 *
 * Calls block, may come from any thread, and return 0 or a count, or a negative errno. Nothing
 * survives a power cut until it is synced: a file's bytes and size by sync(), a name by
 * sync_directory(). Files are made with mode 0600, directories with 0700. */
#pragma once

#include <sys/types.h>

#include "replication/base/memory.h"

/* *Bulk* writes are users' bytes, and copies of them. On a full disk they fail, and other writes
 * may use the space that disk_reserve.h holds back. */
enum disk_mode {
    DISK_READ,
    DISK_WRITE,
    DISK_CREATE, /* DISK_WRITE, making it if absent. */
    DISK_CREATE_BULK,
};

/* Of a file system, and counting every user of it. */
struct disk_space {
    uint64_t used_bytes, free_bytes;
    uint64_t used_inodes, free_inodes; /* 0 and UINT64_MAX where they have no limit. */

    /* The bytes may be far out, but for just after settle(). XFS counts what it has set aside for
     * growing files, and btrfs leaves out what it has not flushed. */
    bool rough;
};

/* How this process's syncs are getting on, on all its threads. */
struct disk_pace {
    uint64_t sync_ms; /* The longest that has ended lately, or `oldest_ms` if that is more. */
    uint64_t oldest_ms; /* The age of the oldest that is under way, or 0. */
    uint64_t standstill_ms; /* For how long some have been under way, and none has ended. */
};

struct disk {
    int (*open)(struct disk *disk, const char *path, enum disk_mode mode);
    void (*close)(struct disk *disk, int fd);

    /* Short only at the end of the file. Unless `wait`, bytes not in memory give -EAGAIN. */
    ssize_t (*read)(struct disk *disk, int fd, void *data, size_t size, uint64_t position,
                    bool wait);

    /* Writes everything, or fails having written any part. */
    int (*write)(struct disk *disk, int fd, const void *data, size_t size, uint64_t position);
    int (*write_bulk)(struct disk *disk, int fd, const void *data, size_t size, uint64_t position);
    int (*truncate)(struct disk *disk, int fd, uint64_t size);
    int64_t (*size)(struct disk *disk, int fd);

    /* After a failure the unsynced bytes may read back well and yet never reach the disk, even if
     * a later sync succeeds. Only writing them again helps. */
    int (*sync)(struct disk *disk, int fd);

    /* Syncs every file and name on the file system of `fd`. It fails if any write-back there has
     * failed since the last such call, or since `fd` was opened. */
    int (*sync_all)(struct disk *disk, int fd);

    /* Whether that file system can do so, and should need less time than for so many syncs in a
     * row. It would also write all that other programs have left dirty. */
    bool (*sync_all_pays)(struct disk *disk, int fd, size_t sync_count);

    int (*make_directory)(struct disk *disk, const char *path);
    int (*sync_directory)(struct disk *disk, const char *path);
    int (*rename)(struct disk *disk, const char *from, const char *to);

    /* Gives a file a second name. Not every file system can. */
    int (*link)(struct disk *disk, const char *from, const char *to);

    /* Removes a file or an empty directory. */
    int (*remove)(struct disk *disk, const char *path);

    /* Appends each name in a directory, with its NUL, in no particular order. */
    int (*list)(struct disk *disk, const char *path, struct buffer *names);

    /* Drops a file from memory, but for what has yet to be written to the disk. It cannot fail. */
    void (*evict)(struct disk *disk, const char *path);

    /* Both are about the file system that holds the directory `path`. settle() makes rough figures
     * exact for a moment. It may take as long as flushing the whole file system. */
    int (*space)(struct disk *disk, const char *path, struct disk_space *space);
    void (*settle)(struct disk *disk, const char *path);

    /* It never waits for the disk. */
    struct disk_pace (*pace)(struct disk *disk);
};

/* The host's own file system. */
struct disk *disk_posix(void);

/* Appends a whole file to `content`. One larger than `size_max` gives -EFBIG. */
int disk_load(struct disk *disk, const char *path, size_t size_max, struct buffer *content);

/* Durably replaces `directory`/`name`: after any crash it holds the old content or the new. */
int disk_replace(struct disk *disk, const char *directory, const char *name, struct slice content);

/* Makes a directory and any missing parents, durably. One that exists is no error. */
int disk_ensure_directory(struct disk *disk, const char *path);
