/* The process that raises inotify events. FUSE has no way for a file system to raise one, but the
 * kernel raises them for the calls that it sees. So the toucher makes such a call through the
 * mount, and the file system grants it without changing anything. Setting a file's mtime alone
 * raises IN_MODIFY.
 *
 * It cannot be a thread. A killed process waits for its calls to be answered, so one that was
 * inside a call to its own mount would never exit, and never let go of /dev/fuse. */
#pragma once

#include <sys/types.h>

#include "replication/base/problem.h"

enum {
    TOUCHER_PATH_BYTES = PARTITION_NAME_BYTES_MAX + 1 + FILE_NAME_BYTES_MAX + 1,

    /* The toucher changes no name unless statfs() gives it this size, with blocks of no bytes. That
     * is how the file system says that it knows the caller, and will only pretend. */
    TOUCHER_STATFS_BLOCKS = 0x69737266,
};

enum toucher_call {
    TOUCHER_TOUCH,
    TOUCHER_MKNOD,
    TOUCHER_MKDIR,
    TOUCHER_RENAME,
    TOUCHER_UNLINK,
    TOUCHER_RMDIR,
};

/* Paths are from the mount point. */
struct toucher_message {
    enum toucher_call call;
    char path[TOUCHER_PATH_BYTES];
    char new_path[TOUCHER_PATH_BYTES]; /* RENAME */
};

/* Each message to the socket is answered with one byte, once its call has been made. The process
 * ends when the socket is closed. */
struct toucher {
    pid_t pid; /* 0 if there is none. */
    int socket;
};

/* Call it just after mounting on `point`, and before any thread is started. */
int toucher_start(const char *point, struct toucher *toucher, struct problem *problem);

/* Call it after /dev/fuse is closed, which ends any call that the process is in. */
void toucher_stop(struct toucher *toucher);
