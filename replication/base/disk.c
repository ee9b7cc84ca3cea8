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

/* A directory that exists may have been made by a process that crashed before syncing it. But its
 * parent may also belong to someone else, and be closed to us. */
static int sync_parent(struct disk *disk, const char *path, bool existed)
{
    const char *slash = strrchr(path, '/');
    char *parent =
        slash ? memory_format("%.*s", (int)MAX(slash - path, 1), path) : memory_string(".");
    int rc = disk->sync_directory(disk, parent);
    free(parent);
    return existed && rc == -EACCES ? 0 : rc;
}

static int make_ancestors(struct disk *disk, const char *path)
{
    int rc = 0;
    for (const char *slash = path; rc == 0 && *slash && (slash = strchr(slash + 1, '/'));) {
        char *ancestor = memory_format("%.*s", (int)(slash - path), path);
        rc = disk->make_directory(disk, ancestor);
        if (rc == 0)
            rc = sync_parent(disk, ancestor, false);
        else if (rc == -EEXIST)
            rc = 0;
        free(ancestor);
    }
    return rc;
}

int disk_ensure_directory(struct disk *disk, const char *path)
{
    int rc = disk->make_directory(disk, path);
    if (rc == -ENOENT) {
        rc = make_ancestors(disk, path);
        if (rc == 0)
            rc = disk->make_directory(disk, path);
    }
    return rc == 0 || rc == -EEXIST ? sync_parent(disk, path, rc == -EEXIST) : rc;
}
