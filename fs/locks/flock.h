/* flock(), which excludes across hosts. operations.c passes the requests on. Locks on directories
 * never reach us: the kernel keeps those, on this host only. */
#pragma once

#include "fs/open_file.h"

void flock_set(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info, int operation);

/* The descriptor is being closed. */
void flock_close(struct fs *fs, struct open_file *open_file);

/* For file.c: the locks' part of a saved file handle, and what follows its decoding. */
void flock_code(struct codec *codec, struct open_file *open_file);
void flock_restore(struct fs *fs, struct open_file *open_file);
