/* Answers the toucher, and nobody else. To raise an event it repeats a change that has been made
 * already. So it is shown the names as they were before that change, and its call succeeds and does
 * nothing. The kernel may keep none of these names, so it asks again for any other process. */
#pragma once

#include "fs/request.h"

void notify_replay_lookup(fuse_req_t fuse, fuse_ino_t directory, const char *name);
void notify_replay_statfs(fuse_req_t fuse);

/* GETATTR and SETATTR. */
void notify_replay_attributes(fuse_req_t fuse, fuse_ino_t number);

/* MKNOD and MKDIR. */
void notify_replay_create(fuse_req_t fuse, fuse_ino_t directory);

/* RENAME, UNLINK and RMDIR. */
void notify_replay_change(fuse_req_t fuse, fuse_ino_t directory);
