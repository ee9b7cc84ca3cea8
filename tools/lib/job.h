/* One run of the COMMAND of `isrfs consume`, for sink.c.
 *
 * Without a timeout the command shares this process's group, so signals from a terminal reach both.
 * With one it leads a group of its own, so that all of it can be ended. This process then does what
 * a shell would: it passes on the signals that end or stop it, and lends the terminal to a command
 * that asks for it. */
#pragma once

#include "replication/base/base.h"

/* From SIGTERM to SIGKILL. */
enum { JOB_GRACE_MS = 2000 };

struct job {
    char **command;
    int input; /* Its standard input. */
    uint64_t offset; /* For ISRFS_OFFSET. */
    uint64_t
        timeout_ms; /* Or 0. Time for which this process is stopped by Ctrl-Z does not count. */
};

/* Returns the status as waitpid() gives it, -ETIME after the timeout, or another negative errno if
 * the command could not be started. With a timeout, a run that fails leaves none of its group
 * behind. If this process dies, the command gets SIGTERM, and so does its own group. */
int job_run(const struct job *job);
