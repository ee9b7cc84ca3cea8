#include "replication/log/dir.h"

#include <string.h>

#include "replication/log/envelope.h"

enum { REWRITE_BYTES = 256 * KIB };

static int compare_parts(const void *left, const void *right)
{
    const struct part *a = left, *b = right;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    return (a->generation > b->generation) - (a->generation < b->generation);
}

int folder_list(struct folder *folder, struct listing *listing)
{
    struct buffer names = {0}, parts = {0};
    int rc = folder->disk->list(folder->disk, folder->path, &names);
    for (size_t at = 0; rc == 0 && at < names.size; at += strlen((char *)names.data + at) + 1) {
        struct part part;
        if (part_parse((char *)names.data + at, &part))
            buffer_append(&parts, &part, sizeof part);
    }
    buffer_free(&names);

    *listing = (struct listing){(void *)parts.data, parts.size / sizeof(struct part)};
    if (listing->parts)
        qsort(listing->parts, listing->count, sizeof(struct part), compare_parts);
    return rc;
}

bool listing_has(const struct listing *listing, struct part part)
{
    return listing->count &&
           bsearch(&part, listing->parts, listing->count, sizeof part, compare_parts);
}

const struct part *listing_segment(const struct listing *listing, uint64_t base_offset)
{
    const struct part *newest = NULL;
    for (size_t i = 0; i < listing->count && listing->parts[i].kind == PART_SEGMENT; i++) {
        if (listing->parts[i].number == base_offset)
            newest = &listing->parts[i];
    }
    return newest;
}

static struct descriptor_key key_of(struct folder *folder, struct part part)
{
    uint64_t kind = (uint64_t)part.generation * PART_KIND_COUNT + part.kind;
    return (struct descriptor_key){&folder->descriptors, kind, part.number};
}

static int borrow(struct folder *folder, struct part part, enum disk_mode mode)
{
    struct descriptor_key key = key_of(folder, part);
    int fd = descriptors_find(folder->pool, key);
    if (fd >= 0)
        return fd;

    char *path = part_path(folder->path, part);
    fd = descriptors_open(folder->pool, key, path, folder->read_only ? DISK_READ : DISK_WRITE);
    if (fd == -ENOENT && mode != DISK_WRITE) {
        assert(!folder->read_only);
        folder->dirty = true;
        fd = descriptors_open(folder->pool, key, path, mode);
    }
    free(path);
    return fd;
}

ssize_t folder_read(struct folder *folder, struct extent extent, void *data, struct extent *cold)
{
    int fd = borrow(folder, extent.part, DISK_WRITE);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;

    ssize_t count = folder->disk->read(folder->disk, fd, data, extent.size, extent.position, !cold);
    if (count == -EAGAIN && cold)
        *cold = extent;
    return count;
}

int64_t folder_size(struct folder *folder, struct part part)
{
    int fd = borrow(folder, part, DISK_WRITE);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    return folder->disk->size(folder->disk, fd);
}

int folder_load(struct folder *folder, struct part part, size_t size_max, struct buffer *content)
{
    char *path = part_path(folder->path, part);
    int rc = disk_load(folder->disk, path, size_max, content);
    free(path);
    return rc;
}

int folder_write(struct folder *folder, struct extent extent, const void *data)
{
    int fd = borrow(folder, extent.part, DISK_CREATE);
    return fd < 0 ? fd : folder->disk->write(folder->disk, fd, data, extent.size, extent.position);
}

int folder_write_bulk(struct folder *folder, struct extent extent, const void *data)
{
    struct disk *disk = folder->disk;
    int fd = borrow(folder, extent.part, DISK_CREATE_BULK);
    return fd < 0 ? fd : disk->write_bulk(disk, fd, data, extent.size, extent.position);
}

int folder_touch(struct folder *folder, struct part part)
{
    int fd = borrow(folder, part, DISK_CREATE);
    folder_release_part(folder, part);
    return MIN(fd, 0);
}

int folder_rewrite(struct folder *folder, struct part part, uint64_t start, uint64_t end)
{
    uint8_t *bytes = memory_resize(NULL, MIN(end - start, REWRITE_BYTES));
    int rc = 0;
    for (uint64_t at = start; rc == 0 && at < end; at += REWRITE_BYTES) {
        struct extent extent = {part, at, MIN(end - at, REWRITE_BYTES)};
        ssize_t count = folder_read(folder, extent, bytes, NULL);
        if (count < 0)
            rc = (int)count;
        else
            rc = (size_t)count == extent.size ? folder_write(folder, extent, bytes) : -EIO;
    }
    free(bytes);
    return rc;
}

int folder_trim(struct folder *folder, struct part part, uint64_t size)
{
    int64_t stored = folder_size(folder, part);
    if (stored < 0 || (uint64_t)stored <= size)
        return (int)MIN(stored, 0);
    int fd = borrow(folder, part, DISK_WRITE);
    return fd < 0 ? fd : folder->disk->truncate(folder->disk, fd, size);
}

int folder_remove(struct folder *folder, struct part part)
{
    folder_release_part(folder, part);
    folder->dirty = true;
    char *path = part_path(folder->path, part);
    int rc = folder->disk->remove(folder->disk, path);
    free(path);
    return rc == -ENOENT ? 0 : rc;
}

int folder_rename(struct folder *folder, struct part from, struct part to)
{
    char *old_path = part_path(folder->path, from);
    char *new_path = part_path(folder->path, to);
    int rc = folder->disk->rename(folder->disk, old_path, new_path);
    folder->dirty |= rc == 0;
    free(new_path);
    free(old_path);
    return rc;
}

int folder_sync_part(struct folder *folder, struct part part)
{
    int fd = borrow(folder, part, DISK_WRITE);
    return fd < 0 ? fd : folder->disk->sync(folder->disk, fd);
}

int folder_sync(struct folder *folder)
{
    return folder->disk->sync_directory(folder->disk, folder->path);
}

void folder_release_part(struct folder *folder, struct part part)
{
    descriptors_close(folder->pool, key_of(folder, part));
}

void folder_release(struct folder *folder)
{
    descriptors_close_group(folder->pool, &folder->descriptors);
}

int folder_explain(const struct folder *folder, int rc, struct problem *problem)
{
    const char *path = folder->path;
    if (rc == -EPROTONOSUPPORT) {
        problem_set(problem, rc, "the log in %s has a format version other than %d", path,
                    RECORD_VERSION);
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
