#include "replication/base/disk_reserve.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    HELD_BYTES_MAX = 8 * MIB,

    /* Each is allocated by itself, because btrfs frees only whole extents. */
    STEP_BYTES = 256 * KIB,
};

struct reserve {
    struct disk disk;
    char *directory;
    uint64_t wanted_bytes;

    pthread_mutex_t lock;
    int files[DISK_RESERVE_DESCRIPTORS]; /* The first holds the bytes, the rest only an inode. */
    _Atomic uint64_t file_count;
    _Atomic uint64_t held_bytes;
};

static struct reserve *reserve_of(struct disk *disk)
{
    return CONTAINER_OF(disk, struct reserve, disk);
}

/* Takes space only if as much again would stay free. Otherwise it would take back what it has just
 * given up. */
static void refill(struct reserve *reserve, const struct disk_space *space)
{
    bool inodes_to_spare = space->free_inodes >= 2 * (uint64_t)DISK_RESERVE_DESCRIPTORS;
    while (inodes_to_spare && reserve->file_count < DISK_RESERVE_DESCRIPTORS) {
        int fd = open(reserve->directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
        if (fd < 0)
            break;
        reserve->files[reserve->file_count++] = fd;
    }
    if (reserve->file_count == 0 || space->free_bytes < 2 * reserve->wanted_bytes)
        return;
    while (reserve->held_bytes < reserve->wanted_bytes &&
           fallocate(reserve->files[0], 0, (off_t)reserve->held_bytes, STEP_BYTES) == 0)
        reserve->held_bytes += STEP_BYTES;
}

/* Whether a call that ended with `rc` is worth another try, because something was given up. */
static bool relieve(struct disk *disk, int rc, bool needs_inode)
{
    if (rc != -ENOSPC)
        return false;
    struct reserve *reserve = reserve_of(disk);
    struct disk_space space;
    bool lacks_inode = needs_inode && disk_posix()->space(disk, reserve->directory, &space) == 0 &&
                       space.free_inodes == 0;

    pthread_mutex_lock(&reserve->lock);
    bool relieved = false;
    if (lacks_inode && reserve->file_count > 1) {
        close(reserve->files[--reserve->file_count]);
        relieved = true;
    } else if (!lacks_inode && reserve->held_bytes > 0) {
        reserve->held_bytes -= STEP_BYTES;
        relieved = ftruncate(reserve->files[0], (off_t)reserve->held_bytes) == 0;
    }
    pthread_mutex_unlock(&reserve->lock);
    return relieved;
}

static int reserve_open(struct disk *disk, const char *path, enum disk_mode mode)
{
    int rc;
    do
        rc = disk_posix()->open(disk, path, mode);
    while (mode == DISK_CREATE && relieve(disk, rc, true));
    return rc;
}

static int reserve_write(struct disk *disk, int fd, const void *data, size_t size,
                         uint64_t position)
{
    int rc;
    do
        rc = disk_posix()->write(disk, fd, data, size, position);
    while (relieve(disk, rc, false));
    return rc;
}

static int reserve_rename(struct disk *disk, const char *from, const char *to)
{
    int rc;
    do
        rc = disk_posix()->rename(disk, from, to);
    while (relieve(disk, rc, false));
    return rc;
}

static int reserve_link(struct disk *disk, const char *from, const char *to)
{
    int rc;
    do
        rc = disk_posix()->link(disk, from, to);
    while (relieve(disk, rc, false));
    return rc;
}

static int reserve_space(struct disk *disk, const char *path, struct disk_space *space)
{
    struct reserve *reserve = reserve_of(disk);
    uint64_t held_bytes = reserve->held_bytes;
    int rc = disk_posix()->space(disk, path, space);
    if (rc < 0)
        return rc;

    /* The loop must not wait for a thread that a hung disk holds up. */
    if (pthread_mutex_trylock(&reserve->lock) == 0) {
        refill(reserve, space);
        pthread_mutex_unlock(&reserve->lock);
    }
    space->free_bytes += held_bytes;
    space->used_bytes -= MIN(held_bytes, space->used_bytes);
    return 0;
}

struct disk *disk_reserve_new(const char *directory, uint64_t reserve_bytes)
{
    struct reserve *reserve = memory_zeroed(sizeof *reserve);
    reserve->directory = memory_string(directory);
    reserve->wanted_bytes = MIN(reserve_bytes / 8, HELD_BYTES_MAX) / STEP_BYTES * STEP_BYTES;
    pthread_mutex_init(&reserve->lock, NULL);

    reserve->disk = *disk_posix();
    reserve->disk.open = reserve_open;
    reserve->disk.write = reserve_write;
    reserve->disk.rename = reserve_rename;
    reserve->disk.link = reserve_link;
    reserve->disk.space = reserve_space;
    return &reserve->disk;
}

void disk_reserve_free(struct disk *disk)
{
    if (!disk)
        return;
    struct reserve *reserve = reserve_of(disk);
    while (reserve->file_count > 0)
        close(reserve->files[--reserve->file_count]);
    pthread_mutex_destroy(&reserve->lock);
    free(reserve->directory);
    free(reserve);
}
