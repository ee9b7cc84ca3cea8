/* The node's use of /dev/fuse, for fs.c. It reads each request into the inbox, gives it to libfuse,
 * and takes it out when the reply has been written. It commits the ledger before every reply and
 * after every request, so the ledger knows all that the kernel has been told. */
#pragma once

#include "fs/session.h"

/* Makes `fs->session`, and takes over `fs->options.device`. Nothing is read before the next turn of
 * the loop. */
int device_open(struct fs *fs, struct problem *problem);

/* Gives libfuse the mount's INIT, and then the requests that the last node and the keeper left. */
void device_replay(struct fs *fs);

/* Stops reading. Replies still reach the kernel. */
void device_stop(struct fs *fs);

/* Leaves the inbox and the device to the keeper. Replies go nowhere from now on. */
void device_leave(struct fs *fs);

void device_close(struct fs *fs);
