#include "replication/base/disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "replication/base/sync_meter.h"

enum {
    BULK_READ_BYTES_MIN = 32 * KIB,
    WRITE_BACK_KIB_PER_MS = 100, /* What a modest disk does. */
    READ_AHEAD_BYTES_MAX = 4 * MIB,
    READ_AHEAD_BYTES_PER_IDLE_MS = 16 * KIB, /* A sixth of that. */
};

/* A quota that is used up is a full disk. */
static int result(int rc)
{
    if (rc >= 0)
        return rc;
    return errno == EDQUOT ? -ENOSPC : -errno;
}

static int posix_open(struct disk *disk, const char *path, enum disk_mode mode)
{
    static const int flags[] = {
        [DISK_READ] = O_RDONLY,
        [DISK_WRITE] = O_RDWR,
        [DISK_CREATE] = O_RDWR | O_CREAT,
        [DISK_CREATE_BULK] = O_RDWR | O_CREAT,
    };
    (void)disk;
    return result(open(path, flags[mode] | O_CLOEXEC, 0600));
}

static void posix_close(struct disk *disk, int fd)
{
    (void)disk;
    close(fd);
}

static ssize_t read_fully(int fd, void *data, size_t size, uint64_t position, bool wait)
{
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

/* The longer nobody has synced, the less likely it is that a commit will wait behind this. */
static void read_ahead(int fd, uint64_t position)
{
    uint64_t size = MIN(sync_meter_idle_ms() * READ_AHEAD_BYTES_PER_IDLE_MS, READ_AHEAD_BYTES_MAX);
    if (size >= BULK_READ_BYTES_MIN)
        posix_fadvise(fd, (off_t)position, (off_t)size, POSIX_FADV_WILLNEED);
}

/* Behind a bulk reader the kernel reads megabytes ahead, on the caller's thread, and a commit's
 * sync then waits for all of that. So that is turned off, and done here. */
static ssize_t posix_read(struct disk *disk, int fd, void *data, size_t size, uint64_t position,
                          bool wait)
{
    (void)disk;
    if (size < BULK_READ_BYTES_MIN)
        return read_fully(fd, data, size, position, wait);

    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    ssize_t count = read_fully(fd, data, size, position, wait);
    posix_fadvise(fd, 0, 0, POSIX_FADV_NORMAL);
    if (wait && count == (ssize_t)size)
        read_ahead(fd, position + size);
    return count;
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
            return result(-1);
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

static int timed(int (*sync_call)(int fd), int fd)
{
    struct metered_sync sync;
    sync_meter_begin(&sync);
    int rc = result(sync_call(fd));
    sync_meter_end(&sync);
    return rc;
}

static int posix_sync(struct disk *disk, int fd)
{
    (void)disk;
    return timed(fdatasync, fd);
}

/* A file system that an error has made read-only may say that all is well, having done nothing. */
static int posix_sync_all(struct disk *disk, int fd)
{
    (void)disk;
    struct statfs status;
    int rc = result(syncfs(fd)); /* Not timed: it may take long on a sound disk. */
    if (rc == 0)
        rc = result(fstatfs(fd, &status));
    return rc == 0 && (status.f_flags & ST_RDONLY) ? -EROFS : rc;
}

/* Of the whole host, since the kernel gives no figure for one file system. 0 if it is hidden. */
static uint64_t unwritten_kib(void)
{
    FILE *file = fopen("/proc/meminfo", "re");
    if (!file)
        return 0;
    uint64_t kib = 0;
    char line[128];
    while (fgets(line, sizeof line, file)) {
        char *value = line;
        const char *name = strsep(&value, ":");
        if (value && (strcmp(name, "Dirty") == 0 || strcmp(name, "Writeback") == 0))
            kib += strtoull(value, NULL, 10);
    }
    fclose(file);
    return kib;
}

/* Others, such as FUSE, may return from syncfs() before anything is durable. */
static bool posix_sync_all_pays(struct disk *disk, int fd, size_t sync_count)
{
    (void)disk;
    struct statfs status;
    uint32_t type = fstatfs(fd, &status) == 0 ? (uint32_t)status.f_type : 0;
    if (type != EXT4_SUPER_MAGIC && type != XFS_SUPER_MAGIC && type != BTRFS_SUPER_MAGIC)
        return type == TMPFS_MAGIC;
    return unwritten_kib() / WRITE_BACK_KIB_PER_MS <= sync_count * MAX(sync_meter_usual_ms(), 1);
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
    int rc = timed(fsync, fd);
    close(fd);
    return rc;
}

static int posix_rename(struct disk *disk, const char *from, const char *to)
{
    (void)disk;
    return result(rename(from, to));
}

static int posix_link(struct disk *disk, const char *from, const char *to)
{
    (void)disk;
    return result(link(from, to));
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

static int posix_space(struct disk *disk, const char *path, struct disk_space *space)
{
    (void)disk;
    struct statfs status;
    if (statfs(path, &status) < 0)
        return -errno;
    uint32_t type = (uint32_t)status.f_type;
    *space = (struct disk_space){
        .used_bytes = (status.f_blocks - status.f_bfree) * (uint64_t)status.f_frsize,
        .free_bytes = status.f_bavail * (uint64_t)status.f_frsize,
        .used_inodes = status.f_files - MIN(status.f_ffree, status.f_files),
        .free_inodes = status.f_files ? status.f_ffree : UINT64_MAX,
        .rough = type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC,
    };
    return 0;
}

/* XFS takes back what it has set aside past the ends of clean files when a request does not fit,
 * and its ioctl for that is only root's. It grants a request an extent at a time, each whole or not
 * at all. So to ask for the longest extent, with far less than that free, takes nothing. */
static void reclaim_preallocation(const char *path)
{
    struct statfs status;
    if (statfs(path, &status) < 0 || status.f_type != XFS_SUPER_MAGIC)
        return;
    const uint64_t extent_blocks = (UINT64_C(1) << 21) - 1;
    int fd =
        status.f_bavail < extent_blocks / 2 ? open(path, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1;
    if (fd < 0)
        return;
    fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)extent_blocks * status.f_frsize);
    close(fd);
}

/* Errors are ignored: a log's own syncs report those that concern it. */
static void posix_settle(struct disk *disk, const char *path)
{
    int fd = posix_open(disk, path, DISK_READ);
    if (fd < 0)
        return;
    syncfs(fd);
    close(fd);
    reclaim_preallocation(path);
}

static struct disk_pace posix_pace(struct disk *disk)
{
    (void)disk;
    return sync_meter_read();
}

struct disk *disk_posix(void)
{
    static struct disk disk = {
        .open = posix_open,
        .close = posix_close,
        .read = posix_read,
        .write = posix_write,
        .write_bulk = posix_write,
        .truncate = posix_truncate,
        .size = posix_size,
        .sync = posix_sync,
        .sync_all = posix_sync_all,
        .sync_all_pays = posix_sync_all_pays,
        .make_directory = posix_make_directory,
        .sync_directory = posix_sync_directory,
        .rename = posix_rename,
        .link = posix_link,
        .remove = posix_remove,
        .list = posix_list,
        .evict = posix_evict,
        .space = posix_space,
        .settle = posix_settle,
        .pace = posix_pace,
    };
    return &disk;
}
