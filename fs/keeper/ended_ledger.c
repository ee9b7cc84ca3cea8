#include "fs/keeper/ended_ledger.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "replication/base/disk.h"

static char *path_in(const char *node_directory)
{
    return memory_format("%s/" ENDED_LEDGER_FILE, node_directory);
}

static int open_file(const char *node_directory, int flags)
{
    char *path = path_in(node_directory);
    int fd = open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    fd = fd < 0 ? -errno : fd;
    free(path);
    return fd;
}

/* Leaves out the holes, which are nearly all of a ledger. */
static int copy(int from, int to)
{
    off_t at = 0;
    while ((at = lseek(from, at, SEEK_DATA)) >= 0) {
        off_t end = lseek(from, at, SEEK_HOLE);
        if (end < 0 || lseek(to, at, SEEK_SET) < 0 ||
            sendfile(to, from, &at, (size_t)(end - at)) < 0)
            return -errno;
    }
    return errno == ENXIO ? 0 : -errno;
}

int ended_ledger_write(const char *node_directory, int ledger)
{
    int fd = open_file(node_directory, O_WRONLY | O_CREAT | O_TRUNC);
    if (fd < 0)
        return fd;
    int rc = copy(ledger, fd);
    if (fsync(fd) < 0 && rc == 0)
        rc = -errno;
    close(fd);
    return rc < 0 ? rc : disk_posix()->sync_directory(disk_posix(), node_directory);
}

int ended_ledger_read(const char *node_directory, int ledger)
{
    int fd = open_file(node_directory, O_RDONLY);
    if (fd < 0)
        return fd;
    int rc = copy(fd, ledger);
    close(fd);
    return rc;
}

void ended_ledger_remove(const char *node_directory)
{
    char *path = path_in(node_directory);
    unlink(path);
    free(path);
}
