/* FUSE's file handle: what `fuse_file_info.fh` points at from OPEN to RELEASE. There is one for
 * each open file description, so duplicated and inherited descriptors share it. Each module that
 * opens something embeds one in a struct of its own. */
#pragma once

#include "fs/session.h"

struct fh {
    uint64_t inode;
    void (*close)(struct fs *fs, struct fh *fh); /* Frees the struct that embeds it. */
    struct cursor_hold *cursor_hold; /* NULL unless it serves `isrfs consume`. */
    struct charge charge; /* To the user who opened it. */
    struct fh *prev, *next; /* In `fs->file_handles`. */
};

/* Replies to OPEN or OPENDIR, or with `entry` to CREATE. It takes over `fh`: RELEASE closes that,
 * or this does if the reply fails. The request must have reserved a descriptor. */
void fh_reply_open(fuse_req_t fuse, struct fh *fh, struct fuse_file_info *info,
                   const struct fuse_entry_param *entry);

static inline struct fh *fh_of(const struct fuse_file_info *info)
{
    return (struct fh *)(uintptr_t)info->fh;
}
