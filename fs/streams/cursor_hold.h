/* The node's end of the ioctls in cursor_ioctl.h, for operations.c. A file handle on which a cursor
 * is taken gets a cursor_hold, which lasts until RELEASE. */
#pragma once

#include "fs/request.h"

struct cursor_hold;

void cursor_hold_ioctl(struct request *request, unsigned int operation, struct slice argument);

/* Answers POLL on a descriptor that has a hold. It takes over `poller`, which may be NULL. */
void cursor_hold_poll(fuse_req_t fuse, struct fuse_file_info *info, struct fuse_pollhandle *poller);

/* The file handle need have no hold. */
void cursor_hold_close(struct fh *fh);

/* For resume.c. */
bool cursor_hold_restore(struct fs *fs, uint64_t id, struct codec *codec);
