/* Open files: opening, reading and closing. Writing is in append.h. */
#pragma once

#include "fs/position.h"

/* One open file description. Duplicates and forked children share it. */
struct open_file {
    struct fs_handle opened;
    struct handle *handle;
    uint64_t chain;
    struct lock *lock; /* NULL until flock() is called. */
    bool lock_counted; /* That lock is held or awaited, and counts against `lock_uid`. */
    uid_t lock_uid;
    bool lock_lost; /* An fcntl() lock taken through it was lost, and it has taken none since. */
    bool read_only, write_only;

    /* What fstat() shows once the file has been removed from the metadata. */
    struct attributes attributes;
    uint64_t mtime_size;

    struct write_position position;
    size_t last_size; /* Of the last write, if it succeeded. */
    uint64_t writer; /* The lock owner, which is to say the process, that wrote last. */
    pid_t writer_thread;
    bool written;
    bool flushed; /* That process has closed a duplicate since. */
    bool shared; /* More than one process has written. */
    bool mid_line; /* The last write did not end in a newline. */

    /* Ctrl-C ended the last write or sync while its lines were on their way. The close() that
     * follows must not wait for them all over again. */
    bool abandoned;
};

static inline struct open_file *open_file_of(struct fs_handle *opened)
{
    return CONTAINER_OF(opened, struct open_file, opened);
}

void file_open(struct request *request, struct fuse_file_info *info);

/* Answers a CREATE by opening `file`, with `request->flags`. `request->created` says whether this
 * request made it. */
void file_open_for_create(struct request *request, uint64_t file);

void file_read(struct request *request);

/* A descriptor of the file, or NULL. One that reads comes first: the others have moved on to the
 * live file. It searches them all, which only removed files need. */
struct open_file *open_file_find(const struct fs *fs, struct inode inode);

/* Gives a file's descriptors its latest attributes, before it is removed. */
void file_save_attributes(const struct fs *fs, const struct meta_file *file);
