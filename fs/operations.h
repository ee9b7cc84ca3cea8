/* The table of FUSE operations, which fs.c gives to libfuse. Each entry only picks the module that
 * handles the request, by the kind of inode and by who asks. Start here to follow a system call. */
#pragma once

#include "fs/session.h"

extern const struct fuse_lowlevel_ops operations_table;

/* These do what RELEASE would, for one file handle or for all that are still open. */
void operations_release(struct fs *fs, struct fh *fh);
void operations_release_all(struct fs *fs);
