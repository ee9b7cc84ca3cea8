/* LOOKUP and the operations that change names, for operations.c. The kernel has checked the
 * caller's permissions. */
#pragma once

#include "fs/request.h"

void names_lookup(fuse_req_t fuse, fuse_ino_t directory, const char *name);
void names_mkdir(fuse_req_t fuse, fuse_ino_t directory, const char *name, mode_t mode);
void names_rmdir(fuse_req_t fuse, fuse_ino_t directory, const char *name);
void names_create(fuse_req_t fuse, fuse_ino_t directory, const char *name, mode_t mode,
                  struct fuse_file_info *info);
void names_mknod(fuse_req_t fuse, fuse_ino_t directory, const char *name, mode_t mode,
                 dev_t device);
void names_unlink(fuse_req_t fuse, fuse_ino_t directory, const char *name);
void names_rename(fuse_req_t fuse, fuse_ino_t directory, const char *name, fuse_ino_t new_directory,
                  const char *new_name, unsigned flags);
void names_link(fuse_req_t fuse, fuse_ino_t file, fuse_ino_t directory, const char *name);
void names_symlink(fuse_req_t fuse, const char *target, fuse_ino_t directory, const char *name);
