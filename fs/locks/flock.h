/* flock(), which excludes across hosts. fs.c passes the requests on. The kernel keeps locks
 * on directories to itself. */
#pragma once

#include "fs/open_file.h"

void flock_set(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info, int operation);

/* The descriptor is being closed. */
void flock_close(struct fs *fs, struct open_file *open_file);
