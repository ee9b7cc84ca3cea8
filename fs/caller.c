#include "fs/caller.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/mount_point.h"
#include "replication/base/memory.h"

enum {
    /* In /proc/PID/stat, counting from 1; see proc(5). */
    FIELD_NAME = 2,
    FIELD_EXIT_CODE = 52,

    /* By convention, a program that exits because of a signal adds this to its number. */
    EXIT_SIGNAL_BASE = 128,

    /* Shells keep their duplicates from 10 on. The bound spares a server that has thousands. */
    DESCRIPTORS_INSPECTED = 64,
};

static uint64_t signal_bit(int number)
{
    return (uint64_t)1 << (number - 1);
}

/* 0 if the text has no such label. */
static uint64_t number_after(const char *text, const char *label, int base)
{
    const char *line = strstr(text, label);
    return line ? strtoull(line + strlen(label), NULL, base) : 0;
}

static uint64_t signal_set(const char *status, const char *label)
{
    return number_after(status, label, 16);
}

static uint64_t pending_signals(const char *status)
{
    uint64_t pending = signal_set(status, "\nSigPnd:") | signal_set(status, "\nShdPnd:");
    return pending & ~signal_set(status, "\nSigBlk:") & ~signal_set(status, "\nSigIgn:");
}

/* Most fatal signals show as SIGKILL, but those that dump core keep their own number. */
static uint64_t fatal_signals(const char *status)
{
    return ~(signal_set(status, "\nSigCgt:") | signal_bit(SIGCHLD) | signal_bit(SIGCONT) |
             signal_bit(SIGSTOP) | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) | signal_bit(SIGTTOU) |
             signal_bit(SIGURG) | signal_bit(SIGWINCH));
}

/* As wait() would give it. It is set before the files are closed, but is shown only to the same
 * user and to root. */
static int wait_status(const char *stat)
{
    const char *field = strrchr(stat, ')'); /* The name before it may hold anything. */
    for (int i = FIELD_NAME; field && i < FIELD_EXIT_CODE; i++)
        field = strchr(field + 1, ' ');
    return field ? (int)strtol(field, NULL, 10) : 0;
}

/* A thread's own SIGKILL proves nothing, nor does its PF_SIGNALED flag: that is also how exit()
 * ends the other threads. A signal that was sent to the process stays pending for all to see. */
static bool dies_of_signal(const char *status, const char *stat)
{
    return WIFSIGNALED(wait_status(stat)) || strstr(status, "\nCoreDumping:\t1") ||
           signal_set(status, "\nShdPnd:") & pending_signals(status) & fatal_signals(status);
}

static bool parse_killed(const char *status, const char *stat)
{
    int reported = WEXITSTATUS(wait_status(stat)) - EXIT_SIGNAL_BASE;
    return dies_of_signal(status, stat) || reported == SIGHUP || reported == SIGINT ||
           reported == SIGTERM;
}

enum caller_state caller_parse_state(const char *status, const char *stat)
{
    if (!strstr(status, "\nSigPnd:"))
        return CALLER_HIDDEN;
    if (pending_signals(status) & fatal_signals(status) || dies_of_signal(status, stat))
        return CALLER_LEAVING;
    return pending_signals(status) & signal_bit(SIGINT) ? CALLER_CANCELLING : CALLER_WAITING;
}

/* The caller frees the text, which is empty if the file cannot be read. */
static char *read_proc(pid_t thread, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", thread, name);

    struct buffer text = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        char block[4 * KIB];
        for (ssize_t size; (size = read(fd, block, sizeof block)) > 0;)
            buffer_append(&text, block, (size_t)size);
        close(fd);
    }
    buffer_append(&text, "", 1);
    return (char *)text.data;
}

/* Reading `stat` can wait for an execve() to end, which may itself be waiting for our answer to a
 * FLUSH. It is needed only of a thread that is exiting, and such a one has no memory left. */
static char *read_stat_if_exiting(pid_t thread, const char *status)
{
    return strstr(status, "\nVmSize:") ? memory_string("") : read_proc(thread, "stat");
}

enum caller_state caller_inspect(pid_t thread)
{
    char *status = read_proc(thread, "status");
    char *stat = read_stat_if_exiting(thread, status);
    enum caller_state state = caller_parse_state(status, stat);
    free(status);
    free(stat);
    return state;
}

bool caller_killed(pid_t thread)
{
    char *status = read_proc(thread, "status");
    char *stat = read_stat_if_exiting(thread, status);
    bool killed = parse_killed(status, stat);
    free(status);
    free(stat);
    return killed;
}

/* The file holds the number of the system call, and then its arguments. */
size_t caller_write_buffers(pid_t thread, size_t *size)
{
    char *text = read_proc(thread, "syscall");
    char *end;
    long number = strtol(text, &end, 10);
    size_t third = 0;
    for (int i = 0; i < 3; i++)
        third = strtoul(end, &end, 16);
    free(text);

    bool plain = number == SYS_write || number == SYS_pwrite64;
    *size = plain && third ? third : SIZE_MAX;
    if (third && (number == SYS_writev || number == SYS_pwritev || number == SYS_pwritev2))
        return third;
    return plain && third ? 1 : SIZE_MAX;
}

bool caller_has_signal(pid_t thread)
{
    char *status = read_proc(thread, "status");
    bool has = pending_signals(status) & signal_set(status, "\nSigCgt:");
    free(status);
    return has;
}

static uint64_t read_status_number(pid_t thread, const char *label)
{
    char *status = read_proc(thread, "status");
    uint64_t number = number_after(status, label, 10);
    free(status);
    return number;
}

static bool descriptor_matches(pid_t thread, int fd, const struct descriptor *wanted)
{
    char path[64];
    snprintf(path, sizeof path, "fdinfo/%d", fd);
    char *info = read_proc(thread, path);
    bool alike =
        number_after(info, "\nino:", 10) == wanted->inode &&
        (number_after(info, "\nflags:", 8) & O_ACCMODE) == (uint64_t)wanted->access &&
        (wanted->position == POSITION_ANY || number_after(info, "pos:", 10) == wanted->position);
    free(info);

    snprintf(path, sizeof path, "/proc/%d/fd/%d", thread, fd);
    return alike && mount_point_device(path) == wanted->device;
}

/* A thread in execve() has no code mapped yet, and holds a lock that parts of /proc wait for. */
bool caller_has_descriptor(pid_t thread, const struct descriptor *wanted)
{
    if (read_status_number(thread, "\nVmExe:") == 0)
        return false;
    for (int fd = 0; fd < DESCRIPTORS_INSPECTED; fd++) {
        if (descriptor_matches(thread, fd, wanted))
            return true;
    }
    return false;
}

bool caller_may_descend_from(pid_t thread, pid_t other)
{
    pid_t ancestor = caller_process(other);
    pid_t process = caller_process(thread);
    while (process && process != ancestor)
        process = (pid_t)read_status_number(process, "\nPPid:");
    return process == ancestor;
}

pid_t caller_process(pid_t thread)
{
    return (pid_t)read_status_number(thread, "\nTgid:");
}

bool caller_is_named(pid_t thread, const char *name)
{
    char *text = read_proc(thread, "comm");
    text[strcspn(text, "\n")] = '\0';
    bool named = strcmp(text, name) == 0;
    free(text);
    return named;
}

bool caller_has_threads(pid_t thread)
{
    return read_status_number(thread, "\nThreads:") > 1;
}

/* The file holds "running", or the number of a system call, which is -1 outside one. */
enum caller_activity caller_activity(pid_t thread)
{
    char *text = read_proc(thread, "syscall");
    long number = strtol(text, NULL, 10);
    enum caller_activity activity = CALLER_FAULTING;
    if (text[0] == 'r')
        activity = CALLER_RUNNING;
    else if (!text[0] || number == SYS_sendfile || number == SYS_splice ||
             number == SYS_copy_file_range)
        activity = CALLER_SPLICING;
    free(text);
    return activity;
}
