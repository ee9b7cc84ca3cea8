#include "replication/log/dir.h"

#include <string.h>

#include "replication/log/envelope.h"

enum { REWRITE_BYTES = 256 * KIB };

static int compare_disk_files(const void *left, const void *right)
{
    const struct disk_file *a = left, *b = right;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    return (a->generation > b->generation) - (a->generation < b->generation);
}

int log_dir_list(struct log_dir *dir, struct listing *listing)
{
    struct buffer names = {0}, files = {0};
    int rc = dir->disk->list(dir->disk, dir->path, &names);
    for (size_t at = 0; rc == 0 && at < names.size; at += strlen((char *)names.data + at) + 1) {
        struct disk_file disk_file;
        if (disk_file_parse((char *)names.data + at, &disk_file))
            buffer_append(&files, &disk_file, sizeof disk_file);
    }
    buffer_free(&names);

    *listing = (struct listing){(void *)files.data, files.size / sizeof(struct disk_file)};
    if (listing->files)
        qsort(listing->files, listing->count, sizeof(struct disk_file), compare_disk_files);
    return rc;
}

bool listing_has(const struct listing *listing, struct disk_file disk_file)
{
    return listing->count && bsearch(&disk_file, listing->files, listing->count, sizeof disk_file,
                                     compare_disk_files);
}

const struct disk_file *listing_segment(const struct listing *listing, uint64_t base_offset)
{
    const struct disk_file *newest = NULL;
    for (size_t i = 0; i < listing->count && listing->files[i].kind == DISK_FILE_SEGMENT; i++) {
        if (listing->files[i].number == base_offset)
            newest = &listing->files[i];
    }
    return newest;
}

static struct descriptor_key key_of(struct log_dir *dir, struct disk_file disk_file)
{
    uint64_t kind = (uint64_t)disk_file.generation * DISK_FILE_KIND_COUNT + disk_file.kind;
    return (struct descriptor_key){&dir->descriptors, kind, disk_file.number};
}

static int borrow(struct log_dir *dir, struct disk_file disk_file, enum disk_mode mode)
{
    struct descriptor_key key = key_of(dir, disk_file);
    int fd = descriptors_find(dir->pool, key);
    if (fd >= 0)
        return fd;

    char *path = disk_file_path(dir->path, disk_file);
    fd = descriptors_open(dir->pool, key, path, dir->read_only ? DISK_READ : DISK_WRITE);
    if (fd == -ENOENT && mode != DISK_WRITE) {
        assert(!dir->read_only);
        dir->dirty = true;
        fd = descriptors_open(dir->pool, key, path, mode);
    }
    free(path);
    return fd;
}

ssize_t log_dir_read(struct log_dir *dir, struct extent extent, void *data, struct extent *cold)
{
    int fd = borrow(dir, extent.disk_file, DISK_WRITE);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;

    ssize_t count = dir->disk->read(dir->disk, fd, data, extent.size, extent.position, !cold);
    if (count == -EAGAIN && cold)
        *cold = extent;
    return count;
}

int64_t log_dir_size(struct log_dir *dir, struct disk_file disk_file)
{
    int fd = borrow(dir, disk_file, DISK_WRITE);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    return dir->disk->size(dir->disk, fd);
}

int log_dir_load(struct log_dir *dir, struct disk_file disk_file, size_t size_max,
                 struct buffer *content)
{
    char *path = disk_file_path(dir->path, disk_file);
    int rc = disk_load(dir->disk, path, size_max, content);
    free(path);
    return rc;
}

int log_dir_write(struct log_dir *dir, struct extent extent, const void *data)
{
    int fd = borrow(dir, extent.disk_file, DISK_CREATE);
    return fd < 0 ? fd : dir->disk->write(dir->disk, fd, data, extent.size, extent.position);
}

int log_dir_write_bulk(struct log_dir *dir, struct extent extent, const void *data)
{
    struct disk *disk = dir->disk;
    int fd = borrow(dir, extent.disk_file, DISK_CREATE_BULK);
    return fd < 0 ? fd : disk->write_bulk(disk, fd, data, extent.size, extent.position);
}

int log_dir_touch(struct log_dir *dir, struct disk_file disk_file)
{
    int fd = borrow(dir, disk_file, DISK_CREATE);
    log_dir_release_file(dir, disk_file);
    return MIN(fd, 0);
}

int log_dir_rewrite(struct log_dir *dir, struct disk_file disk_file, uint64_t start, uint64_t end)
{
    uint8_t *bytes = memory_resize(NULL, MIN(end - start, REWRITE_BYTES));
    int rc = 0;
    for (uint64_t at = start; rc == 0 && at < end; at += REWRITE_BYTES) {
        struct extent extent = {disk_file, at, MIN(end - at, REWRITE_BYTES)};
        ssize_t count = log_dir_read(dir, extent, bytes, NULL);
        if (count < 0)
            rc = (int)count;
        else
            rc = (size_t)count == extent.size ? log_dir_write(dir, extent, bytes) : -EIO;
    }
    free(bytes);
    return rc;
}

int log_dir_trim(struct log_dir *dir, struct disk_file disk_file, uint64_t size)
{
    int64_t stored = log_dir_size(dir, disk_file);
    if (stored < 0 || (uint64_t)stored <= size)
        return (int)MIN(stored, 0);
    int fd = borrow(dir, disk_file, DISK_WRITE);
    return fd < 0 ? fd : dir->disk->truncate(dir->disk, fd, size);
}

int log_dir_remove(struct log_dir *dir, struct disk_file disk_file)
{
    log_dir_release_file(dir, disk_file);
    dir->dirty = true;
    char *path = disk_file_path(dir->path, disk_file);
    int rc = dir->disk->remove(dir->disk, path);
    free(path);
    return rc == -ENOENT ? 0 : rc;
}

int log_dir_rename(struct log_dir *dir, struct disk_file from, struct disk_file to)
{
    char *old_path = disk_file_path(dir->path, from);
    char *new_path = disk_file_path(dir->path, to);
    int rc = dir->disk->rename(dir->disk, old_path, new_path);
    dir->dirty |= rc == 0;
    free(new_path);
    free(old_path);
    return rc;
}

int log_dir_sync_file(struct log_dir *dir, struct disk_file disk_file)
{
    int fd = borrow(dir, disk_file, DISK_WRITE);
    return fd < 0 ? fd : dir->disk->sync(dir->disk, fd);
}

int log_dir_sync(struct log_dir *dir)
{
    return dir->disk->sync_directory(dir->disk, dir->path);
}

void log_dir_release_file(struct log_dir *dir, struct disk_file disk_file)
{
    descriptors_close(dir->pool, key_of(dir, disk_file));
}

void log_dir_release(struct log_dir *dir)
{
    descriptors_close_group(dir->pool, &dir->descriptors);
}

int log_dir_explain(const struct log_dir *dir, int rc, struct problem *problem)
{
    const char *path = dir->path;
    if (rc == -EPROTONOSUPPORT) {
        problem_set(problem, rc, "the log in %s has a format version that is not 1 to %d", path,
                    LOG_ENVELOPE_VERSION);
        return problem_remedy(problem, "run the release of isrfs that wrote it");
    }
    if (rc == -EMEDIUMTYPE) {
        problem_set(problem, rc, "the log in %s belongs to another partition", path);
        return problem_remedy(problem, "move it away, and the replica is fetched again");
    }
    problem_set(problem, rc, "cannot open the log in %s: %s", path, strerror(-rc));
    return problem_remedy(problem, rc == -ENOSPC ? "free some space on that disk"
                                                 : "check that disk and the directory's owner");
}
