#include "replication/client/lost_found_file.h"

#include <inttypes.h>
#include <string.h>
#include <uthash.h>
#include <utlist.h>

enum {
    /* A copy is charged what it takes of the disk, which also bounds how many there are. */
    BLOCK_BYTES = 4 * KIB,
    NAME_OVERHEAD_BYTES = 512,

    LABEL_BYTES_MAX = 90,
};

/* One user's unfinished lines. */
struct share {
    uint32_t user;
    uint64_t bytes;
    struct buffer names; /* const char *, oldest first. */
    UT_hash_handle hh;
};

struct shares {
    struct share *by_user;
    uint64_t bytes;
    struct buffer names; /* The directory as it was listed. */
};

char *lost_found_file_directory(const char *lost_directory, bool whole_lines)
{
    return memory_format("%s/%s", lost_directory, whole_lines ? "undelivered" : "unfinished");
}

char *lost_found_file_name(const struct lost_found_file *copy, int64_t time_ms, uint32_t serial,
                           const char *partition, const char *file)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    char *name =
        memory_format("%013" PRId64 ".%06u-%u-%zu-%.*s-%.*s", MAX(time_ms, 0), serial, copy->user,
                      copy->bytes.size, LABEL_BYTES_MAX, partition, LABEL_BYTES_MAX, file);
    for (char *at = name; *(at += strspn(at, plain));)
        *at = '_';
    return name;
}

static uint64_t charge(uint64_t size)
{
    return howmany(size, BLOCK_BYTES) * BLOCK_BYTES + NAME_OVERHEAD_BYTES;
}

/* Returns what a copy is charged, or 0 for a file that is not ours. */
static uint64_t parse_name(const char *name, uint32_t *user)
{
    char *end = (char *)name + strspn(name, "0123456789.");
    if (end == name || *end != '-')
        return 0;
    *user = (uint32_t)strtoul(end + 1, &end, 10);
    uint64_t size = *end == '-' ? strtoull(end + 1, &end, 10) : 0;
    return *end == '-' && size > 0 && size <= UINT32_MAX ? charge(size) : 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int lost_found_files_list(struct disk *disk, const char *directory, struct buffer *names,
                          struct buffer *order)
{
    int rc = disk->list(disk, directory, names);
    for (size_t at = 0; rc >= 0 && at < names->size;) {
        const char *name = (const char *)names->data + at;
        uint32_t user;
        if (parse_name(name, &user))
            buffer_append(order, (const void *)&name, sizeof name);
        at += strlen(name) + 1;
    }
    if (order->size > 0)
        qsort(order->data, order->size / sizeof(char *), sizeof(char *), compare_names);
    return MIN(rc, 0);
}

static const char *name_at(const struct buffer *names, size_t at)
{
    const char *name;
    memcpy((void *)&name, names->data + at, sizeof name);
    return name;
}

static struct share *share_of(struct shares *shares, uint32_t user)
{
    struct share *share;
    HASH_FIND(hh, shares->by_user, &user, sizeof user, share);
    if (!share) {
        share = memory_zeroed(sizeof *share);
        share->user = user;
        HASH_ADD(hh, shares->by_user, user, sizeof user, share);
    }
    return share;
}

static void count(struct shares *shares, const char *name)
{
    uint32_t user = 0;
    uint64_t bytes = parse_name(name, &user);
    struct share *share = share_of(shares, user);
    buffer_append(&share->names, (const void *)&name, sizeof name);
    share->bytes += bytes;
    shares->bytes += bytes;
}

static int count_all(struct disk *disk, const char *directory, struct shares *shares)
{
    struct buffer order = {0};
    int rc = lost_found_files_list(disk, directory, &shares->names, &order);
    for (size_t at = 0; at < order.size; at += sizeof(char *))
        count(shares, name_at(&order, at));
    buffer_free(&order);
    return rc;
}

static void free_shares(struct shares *shares)
{
    struct share *share = shares->by_user;
    HASH_CLEAR(hh, shares->by_user);
    for (struct share *next; share; share = next) {
        next = share->hh.next;
        buffer_free(&share->names);
        free(share);
    }
    buffer_free(&shares->names);
}

static int remove_newest(struct disk *disk, const char *directory, struct shares *shares,
                         struct share *share)
{
    share->names.size -= sizeof(char *);
    const char *name = name_at(&share->names, share->names.size);
    uint32_t user;
    uint64_t bytes = parse_name(name, &user);
    share->bytes -= bytes;
    shares->bytes -= bytes;

    char *path = memory_format("%s/%s", directory, name);
    int rc = disk->remove(disk, path);
    free(path);
    return rc == -ENOENT ? 0 : rc;
}

/* Deletes copies only of users who have more than this one will, and only if that makes enough
 * room. Say that A has all 64 MiB, and B saves 1 MiB: A's newest copies go. If B had 32 MiB and A
 * the other 32, B's new copy would be refused. */
static int make_room(struct disk *disk, const char *directory, struct shares *shares,
                     struct lost_found_file *copy)
{
    uint64_t needed = charge(copy->bytes.size);
    if (shares->bytes + needed <= UNFINISHED_BYTES_MAX)
        return 0;

    uint64_t level = share_of(shares, copy->user)->bytes + needed;
    uint64_t levelled = needed;
    for (const struct share *share = shares->by_user; share; share = share->hh.next)
        levelled += MIN(share->bytes, level);
    int rc = levelled <= UNFINISHED_BYTES_MAX ? 0 : -EDQUOT;

    while (rc == 0 && shares->bytes + needed > UNFINISHED_BYTES_MAX) {
        struct share *largest = shares->by_user;
        for (struct share *share = largest; share; share = share->hh.next)
            largest = share->bytes > largest->bytes ? share : largest;
        assert(largest && largest->bytes > level);
        rc = remove_newest(disk, directory, shares, largest);
        copy->displaced_count += rc == 0;
    }
    return rc;
}

static int write_copy(struct disk *disk, const char *directory, const struct lost_found_file *copy)
{
    char *path = memory_format("%s/%s", directory, copy->name);
    int fd = disk->open(disk, path, DISK_CREATE);
    int rc = fd;
    if (fd >= 0) {
        rc = disk->write(disk, fd, copy->bytes.data, copy->bytes.size, 0);
        if (rc == 0)
            rc = disk->sync(disk, fd);
        disk->close(disk, fd);
        if (rc < 0)
            disk->remove(disk, path); /* Best effort: the first error is the one to report. */
    }
    free(path);
    return rc;
}

static int write_unfinished(struct disk *disk, const char *directory, uint64_t reserve_bytes,
                            struct shares *shares, struct lost_found_file *copy)
{
    struct disk_space space;
    if (disk->space(disk, directory, &space) == 0 &&
        (space.free_bytes < reserve_bytes + copy->bytes.size || space.free_inodes == 0))
        return -ENOSPC;
    int rc = make_room(disk, directory, shares, copy);
    if (rc == 0)
        rc = write_copy(disk, directory, copy);
    if (rc == 0)
        count(shares, copy->name);
    return rc;
}

static void write_kind(struct disk *disk, const char *lost_directory, uint64_t reserve_bytes,
                       struct lost_found_file *copies, bool whole_lines)
{
    struct lost_found_file *copy;
    DL_SEARCH_SCALAR(copies, copy, whole_lines, whole_lines);
    if (!copy)
        return;

    char *directory = lost_found_file_directory(lost_directory, whole_lines);
    struct shares shares = {0};
    int rc = disk_ensure_directory(disk, directory);
    if (rc == 0 && !whole_lines)
        rc = count_all(disk, directory, &shares);
    for (; rc == 0 && copy; copy = copy->next) {
        if (copy->whole_lines == whole_lines)
            copy->rc = whole_lines
                           ? write_copy(disk, directory, copy)
                           : write_unfinished(disk, directory, reserve_bytes, &shares, copy);
    }
    if (rc == 0)
        rc = disk->sync_directory(disk, directory);

    DL_FOREACH(copies, copy) {
        if (copy->whole_lines == whole_lines && copy->rc == 0)
            copy->rc = rc;
    }
    free_shares(&shares);
    free(directory);
}

void lost_found_files_write(struct disk *disk, const char *lost_directory, uint64_t reserve_bytes,
                            struct lost_found_file *copies)
{
    write_kind(disk, lost_directory, reserve_bytes, copies, true);
    write_kind(disk, lost_directory, reserve_bytes, copies, false);
}
