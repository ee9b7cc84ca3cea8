#include "fs/caller.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "replication/base/memory.h"

enum {
    FIELDS_FROM_NAME_TO_FLAGS = 7, /* In /proc/PID/stat; see proc(5). */
    FLAG_KILLED_BY_SIGNAL = 0x400, /* The kernel's PF_SIGNALED. */
};

static uint64_t signal_bit(int number)
{
    return (uint64_t)1 << (number - 1);
}

static uint64_t signal_set(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    return line ? strtoull(line + strlen(label), NULL, 16) : 0;
}

static uint64_t pending_signals(const char *status)
{
    uint64_t pending = signal_set(status, "\nSigPnd:") | signal_set(status, "\nShdPnd:");
    return pending & ~signal_set(status, "\nSigBlk:") & ~signal_set(status, "\nSigIgn:");
}

/* A thread that closes its files on the way out has already taken the signal that killed it. */
static bool killed(const char *stat)
{
    const char *field = strrchr(stat, ')'); /* The name before it may hold anything. */
    for (int i = 0; field && i < FIELDS_FROM_NAME_TO_FLAGS; i++)
        field = strchr(field + 1, ' ');
    return field && strtoull(field, NULL, 10) & FLAG_KILLED_BY_SIGNAL;
}

enum caller_state caller_judge(const char *status, const char *stat)
{
    if (!strstr(status, "\nSigPnd:"))
        return CALLER_HIDDEN;

    /* Most fatal signals show as SIGKILL, but those that dump core keep their own number. */
    uint64_t survived = signal_set(status, "\nSigCgt:") | signal_bit(SIGCHLD) |
                        signal_bit(SIGCONT) | signal_bit(SIGSTOP) | signal_bit(SIGTSTP) |
                        signal_bit(SIGTTIN) | signal_bit(SIGTTOU) | signal_bit(SIGURG) |
                        signal_bit(SIGWINCH);
    bool leaving = pending_signals(status) & (~survived | signal_bit(SIGINT)) || killed(stat);
    return leaving ? CALLER_LEAVING : CALLER_WAITING;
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

enum caller_state caller_inspect(pid_t thread)
{
    /* Reading `stat` can wait for an execve() to end, which may itself be waiting for our answer to
     * a FLUSH. It is needed only of a thread that is exiting, and such a one has no memory left. */
    char *status = read_proc(thread, "status");
    char *stat = strstr(status, "\nVmSize:") ? NULL : read_proc(thread, "stat");
    enum caller_state state = caller_judge(status, stat ? stat : "");
    free(status);
    free(stat);
    return state;
}

bool caller_has_signal(pid_t thread)
{
    char *status = read_proc(thread, "status");
    bool has = pending_signals(status) & signal_set(status, "\nSigCgt:");
    free(status);
    return has;
}

bool caller_has_threads(pid_t thread)
{
    static const char label[] = "\nThreads:";
    char *status = read_proc(thread, "status");
    const char *line = strstr(status, label);
    bool has = line && strtol(line + strlen(label), NULL, 10) > 1;
    free(status);
    return has;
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
