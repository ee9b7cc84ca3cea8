/* flock(), which excludes across hosts. The kernel keeps fcntl() locks, and locks on directories,
 * to itself. */
#pragma once

#include "fs/session.h"

void flock_set(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info, int operation);
