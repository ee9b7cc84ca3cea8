/* A descriptor's hold on a cursor: the node's end of cursor_ioctl.h. */
#pragma once

#include "fs/fh.h"

struct cursor_hold;

void cursor_hold_ioctl(fuse_req_t fuse, fuse_ino_t number, unsigned int operation, void *address,
                       struct fuse_file_info *info, unsigned flags, const void *input,
                       size_t input_size, size_t output_size);

/* Answers POLL on a descriptor that has a hold. It takes over `poller`, which may be NULL. */
void cursor_hold_poll(fuse_req_t fuse, struct fuse_file_info *info, struct fuse_pollhandle *poller);

/* `hold` may be NULL. */
void cursor_hold_close(struct cursor_hold *hold);
