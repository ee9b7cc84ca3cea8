/* Writing to an open file: what a write reports, and which close() sends a kept-back piece.
 * The kernel sends a file one write at a time, under its inode lock. */
#pragma once

#include "fs/request.h"

/* `bytes` last only until this returns. */
void append_write(struct request *request, struct slice bytes);

void append_flush(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info);
void append_sync(fuse_req_t fuse, fuse_ino_t number, int data_only, struct fuse_file_info *info);
void append_allocate(fuse_req_t fuse, fuse_ino_t number, int mode, off_t position, off_t size,
                     struct fuse_file_info *info);
