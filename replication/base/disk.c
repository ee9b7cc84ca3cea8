#include "replication/base/disk.h"

#include <string.h>

int disk_load(struct disk *disk, const char *path, size_t size_max, struct buffer *content)
{
    int fd = disk->open(disk, path, DISK_READ);
    if (fd < 0)
        return fd;

    int64_t rc = disk->size(disk, fd);
    if (rc > 0 && (uint64_t)rc > size_max)
        rc = -EFBIG;
    if (rc > 0) {
        size_t size = (size_t)rc;
        rc = disk->read(disk, fd, buffer_extend(content, size), size, 0, true);
        content->size -= size - (size_t)MAX(rc, 0);
    }
    disk->close(disk, fd);
    return (int)MIN(rc, 0);
}

static int write_synced(struct disk *disk, const char *path, struct slice content)
{
    int fd = disk->open(disk, path, DISK_CREATE);
    if (fd < 0)
        return fd;

    int rc = disk->truncate(disk, fd, 0);
    if (rc == 0)
        rc = disk->write(disk, fd, content.data, content.size, 0);
    if (rc == 0)
        rc = disk->sync(disk, fd);
    disk->close(disk, fd);
    return rc;
}

int disk_replace(struct disk *disk, const char *directory, const char *name, struct slice content)
{
    char *path = memory_format("%s/%s", directory, name);
    char *draft = memory_format("%s.new", path);

    int rc = write_synced(disk, draft, content);
    if (rc == 0)
        rc = disk->rename(disk, draft, path);
    if (rc == 0)
        rc = disk->sync_directory(disk, directory);
    else
        disk->remove(disk, draft); /* Best effort: the first error is the one to report. */

    free(draft);
    free(path);
    return rc;
}

static char *parent_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return memory_string(".");
    return memory_format("%.*s", (int)MAX(slash - path, 1), path);
}

int disk_ensure_directory(struct disk *disk, const char *path)
{
    char *parent = parent_of(path);
    int rc = disk->make_directory(disk, path);
    if (rc == -ENOENT && strcmp(parent, path) != 0) {
        rc = disk_ensure_directory(disk, parent);
        if (rc == 0)
            rc = disk->make_directory(disk, path);
    }
    /* One that exists may be the unsynced work of a process that crashed. Its parent may also be
     * someone else's, and closed to us. */
    if (rc == 0 || rc == -EEXIST) {
        bool existed = rc == -EEXIST;
        rc = disk->sync_directory(disk, parent);
        if (existed && rc == -EACCES)
            rc = 0;
    }
    free(parent);
    return rc;
}
