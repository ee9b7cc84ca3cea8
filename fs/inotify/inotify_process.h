/* The child process that raises inotify events. `isrfs mount` starts it, and notify.c sends it
 * work. FUSE has no way for a file system to raise an event, but the kernel raises them for the
 * calls that it sees. So this process makes such a call through the mount, and the file system
 * grants it without changing anything. Setting only a file's mtime raises IN_MODIFY.
 *
 * Each call has a thread of its own, since it may wait long for a lock in the kernel.
 *
 * These cannot be threads of the node. A killed process waits for its calls to be answered, so one
 * that was inside a call to its own mount would never exit, and never close /dev/fuse. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "replication/base/problem.h"

#define INOTIFY_PROCESS_NAME "isrfs-inotify"

enum {
    INOTIFY_PROCESS_PATH_BYTES = PARTITION_NAME_BYTES_MAX + 1 + FILE_NAME_BYTES_MAX + 1,

    /* The process changes no name unless statfs() gives it this many blocks, of 0 bytes each. That
     * is how the file system says that it recognises the caller, and will change nothing. */
    INOTIFY_PROCESS_STATFS_BLOCKS = 0x69737266,
};

enum inotify_process_call {
    INOTIFY_PROCESS_TOUCH,
    INOTIFY_PROCESS_MKNOD,
    INOTIFY_PROCESS_MKDIR,
    INOTIFY_PROCESS_RENAME,
    INOTIFY_PROCESS_UNLINK,
    INOTIFY_PROCESS_RMDIR,
};

/* Paths are from the mount point. */
struct inotify_process_message {
    uint64_t id;
    enum inotify_process_call call;
    char path[INOTIFY_PROCESS_PATH_BYTES];
    char new_path[INOTIFY_PROCESS_PATH_BYTES]; /* RENAME */
};

/* Each message gets two answers: before its first request to the file system, and after its last.
 */
struct inotify_process_answer {
    uint64_t id;
    pid_t thread; /* In the first, the one that makes the call. In the second, 0. */
};

/* The process ends when the socket is closed. */
struct inotify_process {
    pid_t pid; /* 0 if there is none. */
    int socket;
};

/* Call it before any thread is started. The child starts threads of its own, which is only safe
 * after the fork of a process that has none. */
int inotify_process_start(const char *point, struct inotify_process *process,
                          struct problem *problem);

/* Has the process take hold of what is now mounted at its mount point, and waits until it has. That
 * makes no request of the file system. */
int inotify_process_attach(const struct inotify_process *process, struct problem *problem);

/* Does not wait: on a mount that lives on, it may be in a call that only the next node can end. */
void inotify_process_kill(const struct inotify_process *process);

/* Call it after /dev/fuse is closed, which ends any call that the process is in. */
void inotify_process_stop(struct inotify_process *process);
