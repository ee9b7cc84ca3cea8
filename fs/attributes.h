/* Modes, owners, times and sizes. It answers GETATTR and SETATTR for operations.c, and describes an
 * inode for the modules that answer LOOKUP and CREATE. */
#pragma once

#include "fs/request.h"

/* Answers a GETATTR of anything but an alias. `request->fh` may be NULL. */
void attributes_get(struct request *request);

void attributes_set(fuse_req_t fuse, fuse_ino_t number, struct stat *wanted, int which,
                    struct fuse_file_info *info);

/* Describes something that exists without asking anyone, so a file's size may be out of date. The
 * kernel keeps no attributes, and asks again before it shows any. */
struct fuse_entry_param attributes_entry(struct fs *fs, struct inode inode);

/* The size that such a description gives a file, which may have been removed. */
uint64_t attributes_entry_size(struct fs *fs, uint64_t number, uint64_t size);

/* The mode and owner of something that the request's caller makes in `directory`. `mode` includes
 * the file type, and the umask has been applied. */
struct attributes attributes_for_new(const struct request *request, struct inode directory,
                                     mode_t mode);

/* Answers a LOOKUP with a new alias of `target`. */
void attributes_reply_alias_entry(struct request *request, struct inode target);

/* Answers a GETATTR of an alias. Unless that is open, `request->content` becomes its content. */
void attributes_reply_alias(struct request *request);
