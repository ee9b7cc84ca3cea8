/* hoard KIND PATH
 *
 * Takes things of one kind until the mount refuses, prints how many it got and the name of the
 * errno, and then holds them until it is killed. The kinds are in the table below. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "fs/streams/cursor_ioctl.h"

static const char *path;
static int first; /* A descriptor of `path`. */
static char block[1 << 20];

static bool open_again(int index)
{
    (void)index;
    return open(path, O_RDONLY) >= 0;
}

static bool keep_back(int index)
{
    (void)index;
    int fd = open(path, O_WRONLY | O_APPEND);
    return fd >= 0 && write(fd, block, sizeof block / 2) >= 0;
}

static bool lock_range(int index)
{
    struct flock lock = {.l_type = F_RDLCK, .l_start = (off_t)2 * index, .l_len = 1};
    return fcntl(first, F_SETLK, &lock) == 0;
}

/* The node hears of no open, but the kernel cannot forget the name. */
static bool pin_start(int index)
{
    char name[16];
    snprintf(name, sizeof name, "%d", index);
    return openat(first, name, O_PATH) >= 0;
}

/* Reads once from a stream of the file f at each of 400 offsets. It ends with no errno. */
static bool begin_stream(int index)
{
    char name[32];
    snprintf(name, sizeof name, "%d/f", index);
    errno = 0;
    int fd = index < 400 ? openat(first, name, O_RDONLY) : -1;
    return fd >= 0 && read(fd, block, sizeof block) > 0;
}

/* On a file named f. */
static bool make_cursor(int index)
{
    struct cursor_exchange exchange = {.file = "f"};
    snprintf(exchange.cursor, sizeof exchange.cursor, "%u-%d", getuid(), index);
    if (ioctl(first, CURSOR_MAKE, &exchange) < 0)
        return false;
    errno = -exchange.problem.code;
    return errno == 0;
}

static const struct {
    const char *name;
    bool (*take)(int index);
} kinds[] = {
    {"descriptors", open_again}, {"lines", keep_back},      {"ranges", lock_range},
    {"starts", pin_start},       {"streams", begin_stream}, {"cursors", make_cursor},
};

/* A process may have only so many descriptors. It keeps them, and a child goes on. */
static bool continue_in_child(void)
{
    pid_t child = fork();
    if (child > 0)
        pause();
    return child == 0 && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 &&
           close_range((unsigned)first + 1, ~0U, 0) == 0;
}

static int take_all(bool (*take)(int index))
{
    int taken = 0;
    while (take(taken) || (errno == EMFILE && continue_in_child() && take(taken)))
        taken++;
    return taken;
}

int main(int count, char **words)
{
    for (size_t i = 0; count == 3 && i < sizeof kinds / sizeof kinds[0]; i++) {
        if (strcmp(words[1], kinds[i].name) != 0)
            continue;
        path = words[2];
        first = open(path, O_RDONLY);
        memset(block, 'x', sizeof block);
        int taken = first < 0 ? 0 : take_all(kinds[i].take);
        printf("%d %s\n", taken, errno ? strerrorname_np(errno) : "ok");
        fflush(stdout);
        pause();
    }
    fputs("usage: hoard KIND PATH\n", stderr);
    return 2;
}
