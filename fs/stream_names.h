/* The names under .from and .follow. There is no end of STARTs, so these inodes are numbered as
 * they are looked up, and kept until the kernel forgets them. */
#pragma once

#include "fs/request.h"
#include "replication/node/streams/reader.h"

/* A START directory, or a FILE in one. */
struct stream_name {
    uint64_t number;
    uint64_t lookups;
    char *path; /* From its partition. */
    struct start start;
    struct selection selection;
    struct attributes attributes; /* A FILE's as last seen, for fstat() once it is removed. */

    char *key;
    UT_hash_handle by_number, by_key;
};

/* Answers a LOOKUP of `request->name` in .from, .follow or a START. */
void stream_names_lookup(struct request *request);

void stream_names_forget(fuse_req_t fuse, fuse_ino_t number, uint64_t lookups);
void stream_names_free(struct fs *fs);

/* The kernel asks only about inodes that it has not forgotten, so there is one. */
struct stream_name *stream_names_find(const struct fs *fs, struct inode inode);

/* The mode, owner and times of a START or a FILE, given its partition's. */
struct attributes stream_names_attributes(const struct fs *fs, struct inode inode,
                                          struct attributes partition);
