/* Answers the requests of the inotify process, which operations.c passes on. To raise an event,
 * that process replays a change that has already been made. So it is shown the names as they were
 * before the change, and its call succeeds but does nothing. These names have no cache timeout, so
 * the kernel asks again for any other process. */
#pragma once

#include "fs/inotify/notify.h"

void notify_replay_lookup(struct replay_state *state, fuse_req_t fuse, fuse_ino_t directory,
                          const char *name);
void notify_replay_statfs(fuse_req_t fuse);
void notify_replay_getattr(struct replay_state *state, fuse_req_t fuse, fuse_ino_t number);
void notify_replay_setattr(struct replay_state *state, fuse_req_t fuse, fuse_ino_t number);

/* MKNOD and MKDIR. */
void notify_replay_create(struct replay_state *state, fuse_req_t fuse, fuse_ino_t directory);

/* RENAME, UNLINK and RMDIR. */
void notify_replay_change(struct replay_state *state, fuse_req_t fuse, fuse_ino_t directory);
