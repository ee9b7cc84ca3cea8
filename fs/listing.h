/* OPENDIR and READDIR, for operations.c. A listing fixes its inodes when it starts and finds their
 * names as it goes, so whatever changes meanwhile, each file that stays is listed exactly once. */
#pragma once

#include "fs/request.h"

void listing_open(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info);
void listing_read(fuse_req_t fuse, fuse_ino_t number, size_t size, off_t position,
                  struct fuse_file_info *info);

/* For resume.c. */
bool listing_restore(struct fs *fs, uint64_t id, struct codec *codec);
