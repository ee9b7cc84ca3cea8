/* What has become of the thread that waits for a request. The kernel sends one INTERRUPT for any
 * signal and does not say which, nor whether a fatal one follows, so we read /proc. */
#pragma once

#include <sys/types.h>

enum caller_state {
    CALLER_WAITING, /* Any signal that it has is one that it handles. */
    CALLER_LEAVING, /* It is dying, or has had Ctrl-C. */
    CALLER_HIDDEN, /* It is in a process namespace that we cannot see into, or /proc hides it. */
};

enum caller_state caller_inspect(pid_t thread);

/* The same from the texts of /proc/THREAD/status and /proc/THREAD/stat. */
enum caller_state caller_judge(const char *status, const char *stat);
