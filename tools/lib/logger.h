/* The log of a running node, on syslog or standard error, for `isrfs mount`. Whoever reads either
 * may be stopped, or may itself be waiting for the mount. So a thread does the writing, and no
 * caller waits for it. Lines that do not fit in its queue are dropped, and a later line counts
 * them.
 *
 * A process has one such log. Priorities are those of syslog(3). */
#pragma once

#include <syslog.h>

#include "replication/base/problem.h"

enum logger_target { LOGGER_SYSLOG, LOGGER_STDERR };

enum { LOGGER_QUEUE_BYTES_MAX = 256 * KIB };

/* Call it after going into the background. */
int logger_open(enum logger_target target, struct problem *problem);

/* From any thread. LOG_ERR is for the reason why the process exits, and is never dropped. */
void logger_write(int priority, const char *format, ...) PRINTF_LIKE(2, 3);

/* Takes what libfuse and libevent would print to standard error. */
void logger_capture_libraries(void);

/* Gives the queue a moment to empty. If it does not, the thread is left to end with the process. */
void logger_close(void);
