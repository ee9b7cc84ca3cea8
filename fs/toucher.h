/* The process that raises inotify events. FUSE has no way for a file system to raise one, but the
 * kernel raises IN_MODIFY when a file's mtime alone is set. The toucher asks for that through the
 * mount, and the file system grants it without changing anything.
 *
 * It cannot be a thread. A killed process waits for its calls to be answered, so one that was
 * inside a call to its own mount would never exit, and never let go of /dev/fuse. */
#pragma once

#include <sys/types.h>

#include "replication/base/problem.h"

enum { TOUCHER_MESSAGE_BYTES_MAX = 8 * KIB };

/* A message to the socket is paths from the mount point, each ended by a NUL. The answer is one
 * byte, when all have been touched. The process ends when the socket is closed. */
struct toucher {
    pid_t pid; /* 0 if there is none. */
    int socket;
};

/* Call it just after mounting on `point`, and before any thread is started. */
int toucher_start(const char *point, struct toucher *toucher, struct problem *problem);

/* Call it after /dev/fuse is closed, which ends any call that the process is in. */
void toucher_stop(struct toucher *toucher);
