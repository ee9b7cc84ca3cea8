/* The file handle of an ordinary file. file.c makes and frees it; append.c, attributes.c and the
 * locks keep in it what they must remember from one request to the next. */
#pragma once

#include "fs/fh.h"
#include "fs/page_cache.h"
#include "fs/position.h"

struct open_file {
    struct fh fh;
    struct handle *handle;
    uint64_t chain; /* The id of its rotation chain, which its appends and locks go to. */
    struct lock *lock; /* NULL until flock() is called. */
    struct charge lock_charge; /* 1 while that lock is held or awaited. */
    bool locked; /* A lock has ever been taken through it. */
    bool lock_lost; /* An fcntl() lock taken through it was lost, and it has taken none since. */
    bool read_only, write_only;
    pid_t opener; /* A thread. */

    /* What fstat() shows once the file has been removed from the metadata. */
    struct attributes attributes;
    uint64_t mtime_size;

    struct page_cache_user cache;
    struct write_position position;
    uint32_t last_size; /* Of the last write, if it succeeded. */
    uint64_t writer; /* The lock owner, which is to say the process, that wrote last. */
    pid_t writer_thread;
    pid_t writer_process; /* Looked up when it leaves a line unfinished; or 0. */
    struct writer_bit *writer_bit; /* pending.c's; NULL if no close() has anything to wait for. */
    uint64_t covering_flush; /* The `unique` of a FLUSH that no write has followed; or 0. */
    bool written;
    bool flushed; /* That process has closed its last duplicate since. */
    bool shared; /* More than one process has written. */
    bool mid_line; /* The last write did not end in a newline. */
    bool line_failed; /* A write or sync has failed, and no line has been ended since. */

    /* Ctrl-C ended the last write or sync while its lines were on their way. The writer's next
     * close() must not wait for them all over again. */
    bool abandoned;
};

static inline struct open_file *open_file_of(struct fh *fh)
{
    assert(inode_from_number(fh->inode).kind == INODE_FILE);
    return CONTAINER_OF(fh, struct open_file, fh);
}

/* Any that is open on this inode, or NULL. One that can read is preferred, since a write-only one
 * follows rotation to the live file. */
struct open_file *open_file_find(const struct fs *fs, struct inode inode);

/* Copies a file's attributes into all that are open on it, for fstat() after it is removed. */
void open_file_save_attributes(const struct fs *fs, const struct meta_file *file);
