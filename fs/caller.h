/* What the thread behind a request is doing, read from /proc, for request.c and the read and write
 * paths. The kernel sends one INTERRUPT for any signal, and says neither which it was nor whether a
 * fatal one follows. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum caller_state {
    CALLER_WAITING, /* Any signal that it has is one that it handles. */
    CALLER_CANCELLING, /* It has had Ctrl-C, and handles it. */
    CALLER_LEAVING, /* It is dying. */
    CALLER_HIDDEN, /* It is in a process namespace that we cannot see into, or /proc hides it. */
};

enum caller_state caller_inspect(pid_t thread);

/* The same from the texts of /proc/THREAD/status and /proc/THREAD/stat. */
enum caller_state caller_parse_state(const char *status, const char *stat);

/* The process that a thread belongs to, or 0 if it is hidden. */
pid_t caller_process(pid_t thread);

/* Whether a signal is ending its process, or has. That includes an exit with 128 + SIGHUP, SIGINT
 * or SIGTERM, which is how a JVM dies of those. False if it is hidden. */
bool caller_killed(pid_t thread);

/* For a thread that waits in write(), writev() or their kin: from how many buffers it writes, and
 * in `size` how many bytes. Either is SIZE_MAX if it is not known. */
size_t caller_write_buffers(pid_t thread, size_t *size);

#define POSITION_ANY UINT64_MAX

struct descriptor {
    dev_t device;
    uint64_t inode, position;
    int access; /* O_WRONLY, say. */
};

/* For a thread that waits in a close: whether one of its lower descriptors is such a one. False if
 * it is hidden, is exiting or is in execve(). */
bool caller_has_descriptor(pid_t thread, const struct descriptor *wanted);

/* Whether the other thread is of its process or of an ancestor. True if that one is gone. */
bool caller_may_descend_from(pid_t thread, pid_t other);

/* Whether a signal for which it has a handler is waiting for it. False if it is hidden. */
bool caller_has_signal(pid_t thread);

/* Whether it has this name, as ps shows it. False if it is hidden. */
bool caller_is_named(pid_t thread, const char *name);

/* Whether its process has other threads. False if it is hidden. */
bool caller_has_threads(pid_t thread);

/* Why a thread reads through the page cache. */
enum caller_activity {
    CALLER_FAULTING, /* It has touched a mapping, perhaps within a system call. */
    CALLER_SPLICING, /* sendfile() and its like; or else we may not see. */
    CALLER_RUNNING, /* It has yet to go to sleep, and until then the kernel does not say. */
};

enum caller_activity caller_activity(pid_t thread);
