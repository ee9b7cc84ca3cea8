#include "tools/lib/job.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "replication/base/clock.h"

enum { EXIT_NOT_RUN = 127, GROUP_POLL_MS = 10 };

/* A command with a timeout. */
struct group {
    pid_t leader;
    bool reaped;
    int status; /* The leader's, once it is reaped. */
    uint64_t deadline_ms;
    int terminal; /* The controlling terminal while the group has it; otherwise -1. */
    sigset_t signals; /* Blocked, and taken by sigtimedwait(). */
};

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / NS_PER_MS;
}

/* Starting */

/* Returns only if it fails. */
static void exec_command(const struct job *job, const sigset_t *mask, pid_t parent)
{
    char number[24];
    snprintf(number, sizeof number, "%" PRIu64, job->offset);
    if ((!job->timeout_ms || setpgid(0, 0) == 0) && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 &&
        getppid() == parent && dup2(job->input, STDIN_FILENO) >= 0 &&
        setenv("ISRFS_OFFSET", number, 1) == 0 && sigprocmask(SIG_SETMASK, mask, NULL) == 0)
        execvp(job->command[0], job->command);
}

/* Returns the child's id once it runs the command, or a negative errno. The errno comes through a
 * pipe, because a status of 127 could be the command's own. */
static pid_t start(const struct job *job, const sigset_t *mask)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) < 0)
        return -errno;
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0) {
        exec_command(job, mask, parent);
        _exit(write(report[1], &errno, sizeof errno) < 0 ? EXIT_FAILURE : EXIT_NOT_RUN);
    }

    int error = child < 0 ? errno : 0;
    close(report[1]);
    if (child > 0 && TEMP_FAILURE_RETRY(read(report[0], &error, sizeof error)) > 0)
        waitpid(child, NULL, 0);
    close(report[0]);
    return error ? -error : child;
}

/* The terminal */

/* Fails unless this process is in the foreground. */
static bool lend_terminal(struct group *group)
{
    int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (terminal < 0)
        return false;
    if (tcgetpgrp(terminal) != getpgrp() || tcsetpgrp(terminal, group->leader) < 0) {
        close(terminal);
        return false;
    }
    group->terminal = terminal;
    return true;
}

/* Returns whether the group had it. */
static bool take_terminal_back(struct group *group)
{
    if (group->terminal < 0)
        return false;

    /* A process in the background may do this only while it blocks SIGTTOU. */
    sigset_t output, before;
    sigemptyset(&output);
    sigaddset(&output, SIGTTOU);
    sigprocmask(SIG_BLOCK, &output, &before);
    tcsetpgrp(group->terminal, getpgrp());
    sigprocmask(SIG_SETMASK, &before, NULL);
    close(group->terminal);
    group->terminal = -1;
    return true;
}

/* Sends a stop signal to `whom`, which includes this process, and returns when that goes on. */
static void stop_self(struct group *group, pid_t whom, int number)
{
    uint64_t stopped_ms = now_ms();
    sigset_t stop, before;
    sigemptyset(&stop);
    sigaddset(&stop, number);
    sigprocmask(SIG_UNBLOCK, &stop, &before);
    kill(whom, number);
    sigprocmask(SIG_SETMASK, &before, NULL);
    group->deadline_ms += now_ms() - stopped_ms;
}

/* What the terminal did to the command, it would have done to this process's group too. */
static void on_leader_stopped(struct group *group, int number)
{
    if (number == SIGTTIN || number == SIGTTOU) {
        take_terminal_back(group);
        if (!lend_terminal(group))
            stop_self(group, 0, number);
        if (group->terminal >= 0 || lend_terminal(group))
            kill(-group->leader, SIGCONT);
    } else if (number == SIGTSTP && take_terminal_back(group)) {
        stop_self(group, 0, number);
        kill(-group->leader, SIGCONT);
    }
}

/* Waiting */

/* Gives the group time to end by `number`, and then kills what is left. */
static void end_group(struct group *group, int number)
{
    kill(-group->leader, number);
    kill(-group->leader, SIGCONT);
    for (uint64_t until_ms = now_ms() + JOB_GRACE_MS; now_ms() < until_ms;) {
        group->reaped = group->reaped || waitpid(group->leader, NULL, WNOHANG) > 0;
        if (group->reaped && kill(-group->leader, 0) < 0)
            return;
        poll(NULL, 0, GROUP_POLL_MS);
    }
    kill(-group->leader, SIGKILL);
    if (!group->reaped) {
        kill(group->leader, SIGKILL); /* It may have left its own group. */
        waitpid(group->leader, NULL, 0);
    }
}

/* SIGKILL cannot be passed on, so another process waits to end the group if this one dies. Returns
 * its id, or -1. */
static pid_t start_guard(const struct group *group)
{
    pid_t parent = getpid();
    pid_t guard = fork();
    if (guard != 0)
        return guard;

    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setpgid(0, 0);
    closefrom(0); /* It must hold neither the cursor nor a pipe. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    while (getppid() == parent)
        sigwaitinfo(&all, NULL);
    end_group(&(struct group){.leader = group->leader, .reaped = true}, SIGTERM);
    _exit(EXIT_SUCCESS);
}

static void check_leader(struct group *group)
{
    int status;
    if (waitpid(group->leader, &status, WNOHANG | WUNTRACED) <= 0)
        return;
    if (WIFSTOPPED(status)) {
        on_leader_stopped(group, WSTOPSIG(status));
    } else {
        group->reaped = true;
        group->status = status;
    }
}

/* Waits until the leader has ended or the time is up, and returns 0; or until this process gets a
 * signal that ends it, and returns that. */
static int await_leader(struct group *group)
{
    for (;;) {
        check_leader(group);
        uint64_t left_ms = group->deadline_ms - MIN(now_ms(), group->deadline_ms);
        if (group->reaped || left_ms == 0)
            return 0;

        struct timespec left = {(time_t)(left_ms / 1000), (long)(left_ms % 1000) * NS_PER_MS};
        int number = sigtimedwait(&group->signals, NULL, &left);
        if (number == SIGTSTP) {
            kill(-group->leader, SIGTSTP);
            take_terminal_back(group);
            stop_self(group, getpid(), SIGTSTP);
            kill(-group->leader, SIGCONT);
        } else if (number > 0 && number != SIGCHLD) {
            return number;
        }
    }
}

static int supervise(struct group *group)
{
    pid_t guard = start_guard(group);
    int fatal = await_leader(group);
    int status = group->reaped ? group->status : -ETIME;
    if (status != 0)
        end_group(group, fatal ? fatal : SIGTERM);
    if (guard > 0 && kill(guard, SIGKILL) == 0)
        waitpid(guard, NULL, 0);

    /* These signals stay blocked until the caller is done. Ctrl-C is no failure of the job, even
     * though only the command got it. */
    int killer = status > 0 && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (take_terminal_back(group) && (killer == SIGINT || killer == SIGQUIT))
        kill(0, killer);
    if (fatal)
        raise(fatal);
    return status;
}

/* A signal that is ignored, as under nohup, stays so. */
static void choose_signals(sigset_t *signals)
{
    static const int numbers[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(signals, numbers[i]);
    }
}

int job_run(const struct job *job)
{
    signal(SIGCHLD, SIG_DFL); /* If it were ignored, there would be no status. */
    struct group group = {.terminal = -1};
    sigemptyset(&group.signals);
    if (job->timeout_ms)
        choose_signals(&group.signals);
    sigset_t before;
    sigprocmask(SIG_BLOCK, &group.signals, &before);

    group.leader = start(job, &before);
    group.deadline_ms = now_ms() + job->timeout_ms;
    int status = group.leader;
    if (group.leader > 0 && job->timeout_ms)
        status = supervise(&group);
    else if (group.leader > 0 && TEMP_FAILURE_RETRY(waitpid(group.leader, &status, 0)) < 0)
        status = -errno;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}
