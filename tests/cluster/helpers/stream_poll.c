/* stream_poll FILE ROUNDS: reads FILE as an event loop would, with O_NONBLOCK and epoll. It copies
 * what there is, prints "idle" at EAGAIN, and waits for more; ROUNDS times. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

static void drain(int fd)
{
    char block[4096];
    ssize_t size;
    while ((size = read(fd, block, sizeof block)) > 0)
        fwrite(block, 1, (size_t)size, stdout);
    if (size == 0 || errno != EAGAIN)
        err(1, "the stream did not end in EAGAIN");
    puts("idle");
    fflush(stdout);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: stream_poll FILE ROUNDS");
    int fd = open(argv[1], O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int poller = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    if (fd < 0 || poller < 0 || epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) < 0)
        err(1, "%s", argv[1]);

    drain(fd);
    for (long rounds = strtol(argv[2], NULL, 10); rounds > 1; rounds--) {
        if (epoll_wait(poller, &event, 1, -1) != 1)
            err(1, "epoll_wait");
        drain(fd);
    }
    return 0;
}
