/* A library that tests/cluster/lib.sh preloads into a node, to give it a slow disk. Before each
 * sync it waits as many milliseconds as the file $SLOW_SYNC_FILE has bytes, so that a test changes
 * the time in one step, while the node runs. Syncs on different threads wait side by side. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int sync_slowly(long call, int fd)
{
    const char *path = getenv("SLOW_SYNC_FILE");
    struct stat status;
    if (path && stat(path, &status) == 0 && status.st_size > 0) {
        struct timespec left = {status.st_size / 1000, status.st_size % 1000 * 1000000};
        while (nanosleep(&left, &left) < 0 && errno == EINTR)
            continue;
    }
    return (int)syscall(call, fd);
}

int fsync(int fd)
{
    return sync_slowly(SYS_fsync, fd);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's is __fildes. */
int fdatasync(int fd)
{
    return sync_slowly(SYS_fdatasync, fd);
}

int syncfs(int fd)
{
    return sync_slowly(SYS_syncfs, fd);
}
