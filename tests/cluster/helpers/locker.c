/* locker FILE STEP...: opens the file for appending, and prints a line for each step: "ok", the
 * name of the errno, or what F_GETLK says. Unlike a shell it can wait in one process for another.
 *
 *     set:T:START:LENGTH    F_SETLK, where T is r, w or u
 *     wait:T:START:LENGTH   F_SETLKW
 *     ofd:T:START:LENGTH    F_OFD_SETLKW
 *     get:T:START:LENGTH    F_GETLK
 *     flock:T               flock()
 *     write:TEXT            where | stands for a newline
 *     scatter:COUNT         locks that many bytes that do not touch
 *     timer:MICROSECONDS    a signal that it handles, at this interval
 *     close                 closes a duplicate
 *     pause                 until SIGUSR1
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/time.h>
#include <unistd.h>

static sigset_t resume;

static void on_alarm(int number)
{
    (void)number;
}

static bool start_timer(long microseconds)
{
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    return sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL) == 0 &&
           setitimer(ITIMER_REAL, &timer, NULL) == 0;
}

static struct flock parse_lock(const char *text)
{
    struct flock lock = {.l_type = F_UNLCK};
    if (*text != 'u')
        lock.l_type = *text == 'r' ? F_RDLCK : F_WRLCK;
    char *rest;
    lock.l_start = strtol(text + 2, &rest, 10);
    lock.l_len = strtol(rest + 1, NULL, 10);
    return lock;
}

static bool set_lock(int fd, int command, const char *text)
{
    struct flock lock = parse_lock(text);
    return fcntl(fd, command, &lock) == 0;
}

static void print_conflict(int fd, const char *text)
{
    struct flock lock = parse_lock(text);
    if (fcntl(fd, F_GETLK, &lock) < 0)
        puts(strerrorname_np(errno));
    else if (lock.l_type == F_UNLCK)
        puts("free");
    else
        printf("%c:%ld:%ld:%d\n", lock.l_type == F_RDLCK ? 'r' : 'w', lock.l_start, lock.l_len,
               lock.l_pid);
}

static bool scatter(int fd, long count)
{
    for (long i = 0; i < count; i++) {
        if (fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = 2 * i, .l_len = 1}))
            return false;
    }
    return true;
}

static bool perform(int fd, const char *step, char *argument)
{
    if (strcmp(step, "set") == 0)
        return set_lock(fd, F_SETLK, argument);
    if (strcmp(step, "wait") == 0)
        return set_lock(fd, F_SETLKW, argument);
    if (strcmp(step, "ofd") == 0)
        return set_lock(fd, F_OFD_SETLKW, argument);
    if (strcmp(step, "flock") == 0)
        return flock(fd, *argument == 'r' ? LOCK_SH : *argument == 'w' ? LOCK_EX : LOCK_UN) == 0;
    if (strcmp(step, "scatter") == 0)
        return scatter(fd, strtol(argument, NULL, 10));
    if (strcmp(step, "timer") == 0)
        return start_timer(strtol(argument, NULL, 10));
    if (strcmp(step, "close") == 0)
        return close(fcntl(fd, F_DUPFD_CLOEXEC, 0)) == 0;
    if (strcmp(step, "write") != 0)
        errx(2, "unknown step '%s'", step);
    for (char *bar = strchr(argument, '|'); bar; bar = strchr(bar, '|'))
        *bar = '\n';
    return write(fd, argument, strlen(argument)) >= 0;
}

int main(int argc, char **argv)
{
    sigemptyset(&resume);
    sigaddset(&resume, SIGUSR1);
    sigprocmask(SIG_BLOCK, &resume, NULL);
    if (argc < 2)
        errx(2, "usage: locker FILE STEP...");
    int fd = open(argv[1], O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        err(1, "%s", argv[1]);

    for (int i = 2; i < argc; i++) {
        char *argument = strchrnul(argv[i], ':');
        if (*argument)
            *argument++ = '\0';
        if (strcmp(argv[i], "pause") == 0)
            sigwait(&resume, &(int){0});
        else if (strcmp(argv[i], "get") == 0)
            print_conflict(fd, argument);
        else
            puts(perform(fd, argv[i], argument) ? "ok" : strerrorname_np(errno));
        fflush(stdout);
    }
    return 0;
}
