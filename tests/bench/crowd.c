/* crowd KIND COUNT PATH
 *
 * Makes a crowd on a mount, prints "ready", and keeps it until the process is ended.
 *
 *     readers    wait with epoll on the streams PATH0, PATH1 and so on
 *     lockers    wait for a lock on PATH, each on a thread of its own
 *     streams    read once from the stream PATH, and never again
 *     halves     leave most of a megabyte of a line unfinished in PATH
 *
 * The last two are greedy, and go on if they are refused or made to wait. */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <unistd.h>

#include "replication/base/memory.h"

enum { STACK_BYTES = 64 * KIB, GREEDY_BYTES = MIB - 4 * KIB };

static char greedy_bytes[GREEDY_BYTES];

static int open_or_end(const char *path)
{
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

static void add_reader(int poller, const char *prefix, long number)
{
    char *path = memory_format("%s%ld", prefix, number);
    if (epoll_ctl(poller, EPOLL_CTL_ADD, open_or_end(path), &(struct epoll_event){EPOLLIN, {0}}))
        err(1, "polling %s", path);
    free(path);
}

static void *wait_for_lock(void *path)
{
    if (flock(open_or_end(path), LOCK_EX) < 0)
        err(1, "flock");
    errx(1, "a waiter got the lock, which another process should hold");
}

static void *read_once(void *path)
{
    int fd = open(path, O_RDONLY);
    if (fd >= 0 && read(fd, greedy_bytes, sizeof greedy_bytes) < 0)
        close(fd);
    return NULL;
}

static void *leave_half(void *path)
{
    int fd = open(path, O_WRONLY | O_APPEND);
    if (fd >= 0 && write(fd, greedy_bytes, sizeof greedy_bytes) < 0)
        close(fd);
    return NULL;
}

static void start_thread(void *(*run)(void *), char *path)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, MAX(STACK_BYTES, (size_t)PTHREAD_STACK_MIN));
    pthread_t thread;
    if (pthread_create(&thread, &attributes, run, path) != 0)
        errx(1, "cannot start a thread");
    pthread_attr_destroy(&attributes);
}

int main(int argc, char **argv)
{
    long count = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
    if (count <= 0)
        errx(2, "usage: crowd readers|lockers|streams|halves COUNT PATH");

    int poller = epoll_create1(0);
    for (long i = 0; i < count; i++) {
        if (strcmp(argv[1], "readers") == 0)
            add_reader(poller, argv[3], i);
        else if (strcmp(argv[1], "lockers") == 0)
            start_thread(wait_for_lock, argv[3]);
        else if (strcmp(argv[1], "streams") == 0)
            start_thread(read_once, argv[3]);
        else if (strcmp(argv[1], "halves") == 0)
            start_thread(leave_half, argv[3]);
        else
            errx(2, "there is no crowd of %s", argv[1]);
    }
    puts("ready");
    fflush(stdout);

    struct epoll_event event;
    while (epoll_wait(poller, &event, 1, -1) < 0)
        continue;
    errx(1, "a reader was woken, though its file should be quiet");
}
