#include "replication/base/disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

static int result(int rc)
{
    return rc < 0 ? -errno : rc;
}

static int posix_open(struct disk *disk, const char *path, enum disk_mode mode)
{
    static const int flags[] = {
        [DISK_READ] = O_RDONLY, [DISK_WRITE] = O_RDWR, [DISK_CREATE] = O_RDWR | O_CREAT};
    (void)disk;
    return result(open(path, flags[mode] | O_CLOEXEC, 0600));
}

static void posix_close(struct disk *disk, int fd)
{
    (void)disk;
    close(fd);
}

static ssize_t posix_read(struct disk *disk, int fd, void *data, size_t size, uint64_t position,
                          bool wait)
{
    (void)disk;
    size_t done = 0;
    while (done < size) {
        struct iovec rest = {(char *)data + done, size - done};
        ssize_t count = preadv2(fd, &rest, 1, (off_t)(position + done), wait ? 0 : RWF_NOWAIT);
        if (count == 0)
            break;
        if (count > 0)
            done += (size_t)count;
        else if (errno == EOPNOTSUPP && !wait)
            wait = true; /* tmpfs, for one, cannot say what is in memory. */
        else if (errno != EINTR)
            return -errno;
    }
    return (ssize_t)done;
}

static int posix_write(struct disk *disk, int fd, const void *data, size_t size, uint64_t position)
{
    (void)disk;
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pwrite(fd, (const char *)data + done, size - done, (off_t)(position + done));
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return errno == EDQUOT ? -ENOSPC : -errno;
    }
    return 0;
}

static int posix_truncate(struct disk *disk, int fd, uint64_t size)
{
    (void)disk;
    return result(ftruncate(fd, (off_t)size));
}

static int64_t posix_size(struct disk *disk, int fd)
{
    (void)disk;
    struct stat status;
    return fstat(fd, &status) < 0 ? -errno : status.st_size;
}

static int posix_sync(struct disk *disk, int fd)
{
    (void)disk;
    return result(fdatasync(fd));
}

static int posix_make_directory(struct disk *disk, const char *path)
{
    (void)disk;
    return result(mkdir(path, 0700));
}

static int posix_sync_directory(struct disk *disk, const char *path)
{
    (void)disk;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int rc = result(fsync(fd));
    close(fd);
    return rc;
}

static int posix_rename(struct disk *disk, const char *from, const char *to)
{
    (void)disk;
    return result(rename(from, to));
}

static int posix_remove(struct disk *disk, const char *path)
{
    (void)disk;
    return result(remove(path));
}

static int posix_list(struct disk *disk, const char *path, struct buffer *names)
{
    (void)disk;
    DIR *directory = opendir(path);
    if (!directory)
        return -errno;

    const struct dirent *entry;
    while (errno = 0, (entry = readdir(directory))) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            buffer_append(names, entry->d_name, strlen(entry->d_name) + 1);
    }
    int rc = -errno;
    closedir(directory);
    return rc;
}

static void posix_evict(struct disk *disk, const char *path)
{
    int fd = posix_open(disk, path, DISK_READ);
    if (fd < 0)
        return;
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    close(fd);
}

static int64_t posix_free_bytes(struct disk *disk, const char *path)
{
    (void)disk;
    struct statvfs status;
    return statvfs(path, &status) < 0 ? -errno : (int64_t)(status.f_bavail * status.f_frsize);
}

static int64_t posix_used_bytes(struct disk *disk, const char *path)
{
    (void)disk;
    struct statvfs status;
    if (statvfs(path, &status) < 0)
        return -errno;
    return (int64_t)((status.f_blocks - status.f_bfree) * status.f_frsize);
}

struct disk *disk_posix(void)
{
    static struct disk disk = {
        .open = posix_open,
        .close = posix_close,
        .read = posix_read,
        .write = posix_write,
        .truncate = posix_truncate,
        .size = posix_size,
        .sync = posix_sync,
        .make_directory = posix_make_directory,
        .sync_directory = posix_sync_directory,
        .rename = posix_rename,
        .remove = posix_remove,
        .list = posix_list,
        .evict = posix_evict,
        .free_bytes = posix_free_bytes,
        .used_bytes = posix_used_bytes,
    };
    return &disk;
}
