/* The table of FUSE operations, which fs.c gives to libfuse. Each entry only picks the module that
 * handles the request, by the kind of inode and by who asks. Start here to follow a system call. */
#pragma once

#include "fs/session.h"

extern const struct fuse_lowlevel_ops operations_table;

/* Does what RELEASE would, for every file handle that is still open. */
void operations_release_all(struct fs *fs);
