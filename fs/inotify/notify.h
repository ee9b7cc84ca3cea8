/* inotify for what this host's kernel did not see: appends and changes of names on other hosts,
 * rotation and retention. It passes the node's notifications to the inotify process, one at a time
 * unless one is slow. That replays each through the mount, and operations.c gives its requests to
 * notify_replay.h. */
#pragma once

#include "fs/request.h"

/* A notification that the inotify process is replaying. */
struct replay_state {
    uint64_t id;
    const struct notification *notification;
    const char *partition_name;
    pid_t thread; /* That makes the call; 0 until it has said so. */
    bool looked_up; /* The kernel has asked for the name that is being changed. */
    bool refreshed; /* The file's size has been asked for. */
    uint64_t sized_file; /* The inode of its page_cache_begin_replay(), or 0. */
    struct replay_state *prev, *next;
};

/* Does nothing without an inotify process. */
void notify_start(struct fs *fs);

/* The kernel is about to learn of an inode, so a watch may be put on it or on what it holds. */
void notify_on_entry(struct fs *fs, struct inode inode);

/* NULL unless a request only serves to raise an event, and must change nothing. */
struct replay_state *notify_replay_of(fuse_req_t fuse);

/* Returns true if it has taken over a GETATTR, to answer once pending replays are done.
 *
 * The kernel sends a GETATTR for a directory before each use of a name in it. Letting replays go
 * first keeps the caller's own events in order. Also, a replay makes the kernel forget which inode
 * has the name, so a file that was opened just before it would show in /proc as deleted. */
bool notify_hold_getattr(fuse_req_t fuse, fuse_ino_t number);

/* With fs_stop(), and with fs_close(). */
void notify_stop(struct fs *fs);
void notify_close(struct fs *fs);
