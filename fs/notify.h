/* inotify for appends that this host's kernel did not see: it passes the files that the node says
 * have grown to the toucher, one message at a time. */
#pragma once

#include "fs/request.h"

/* Does nothing without a toucher. */
void notify_start(struct fs *fs);

/* The kernel is about to learn of an inode, so a watch may be put on it or on what it holds. */
void notify_on_entry(struct fs *fs, struct inode inode);

/* Whether a request only serves to raise an event, and must change nothing. */
bool notify_is_touch(const struct request *request);

/* With fs_stop(), and with fs_close(). */
void notify_stop(struct fs *fs);
void notify_close(struct fs *fs);
