#include "tests/sim/disk.h"

#include <string.h>

#include "tests/sim/disk_model.h"

enum { FIRST_FD = 3 };

struct descriptor {
    struct inode *inode; /* NULL if closed. */
    bool writable;
};

static struct sim_disk *disk_of(struct disk *base)
{
    return CONTAINER_OF(base, struct sim_disk, disk);
}

/* Counts a call, and says whether the disk lives to serve it. */
static bool admit(struct sim_disk *disk)
{
    if (++disk->call_count > disk->last_call && !disk->dead) {
        disk->dead = true;
        if (disk->on_death)
            disk->on_death(disk->death_context);
    }
    return !disk->dead;
}

static bool strikes(struct sim_disk *disk, uint32_t percent)
{
    bool struck = random_percent(&disk->random, percent);
    disk->fault_count += struck;
    return struck;
}

/* Finds the place that `path` names, and what is there: NULL if nothing is. */
static int resolve(struct sim_disk *disk, const char *path, struct place *place,
                   struct inode **inode)
{
    place->directory = *inode = disk->root;
    place->name[0] = '\0';
    for (size_t size; *path; path += size + (path[size] == '/')) {
        size = strcspn(path, "/");
        if (size == 0 || (size == 1 && *path == '.'))
            continue;
        if (!*inode)
            return -ENOENT;
        if (!(*inode)->is_directory)
            return -ENOTDIR;
        if (size > FILE_NAME_BYTES_MAX)
            return -ENAMETOOLONG;
        place->directory = *inode;
        memcpy(place->name, path, size);
        place->name[size] = '\0';
        *inode = disk_model_lookup(place);
    }
    return 0;
}

static int find(struct sim_disk *disk, const char *path, struct place *place, struct inode **inode)
{
    int rc = resolve(disk, path, place, inode);
    return rc == 0 && !*inode ? -ENOENT : rc;
}

static int find_directory(struct sim_disk *disk, const char *path, struct inode **directory)
{
    struct place place;
    int rc = admit(disk) ? find(disk, path, &place, directory) : -EIO;
    return rc == 0 && !(*directory)->is_directory ? -ENOTDIR : rc;
}

/* Using a closed descriptor is a bug in the caller, which a real disk might hide. */
static struct descriptor *descriptor_of(struct sim_disk *disk, int fd)
{
    assert(fd >= FIRST_FD && (size_t)(fd - FIRST_FD) < disk->descriptor_count);
    assert(disk->descriptors[fd - FIRST_FD].inode);
    return &disk->descriptors[fd - FIRST_FD];
}

static int new_descriptor(struct sim_disk *disk, struct inode *inode, bool writable)
{
    size_t index = 0;
    while (index < disk->descriptor_count && disk->descriptors[index].inode)
        index++;
    if (index == disk->descriptor_count) {
        size_t size = ++disk->descriptor_count * sizeof *disk->descriptors;
        disk->descriptors = memory_resize(disk->descriptors, size);
    }
    disk->descriptors[index] = (struct descriptor){inode, writable};
    inode->users++;
    disk->open_count++;
    return FIRST_FD + (int)index;
}

static uint64_t room(const struct sim_disk *disk)
{
    return disk->capacity_bytes - MIN(disk->used_bytes, disk->capacity_bytes);
}

static int sim_open(struct disk *base, const char *path, enum disk_mode mode)
{
    struct sim_disk *disk = disk_of(base);
    struct place place;
    struct inode *inode;
    int rc = admit(disk) ? resolve(disk, path, &place, &inode) : -EIO;
    if (rc < 0)
        return rc;
    if (!inode && mode != DISK_CREATE && mode != DISK_CREATE_BULK)
        return -ENOENT;
    if (!inode) {
        if (strikes(disk, disk->faults.write))
            return -EIO;
        inode = disk_model_new_inode(disk, false);
        disk_model_link(disk, NULL, &place, inode);
    }
    return inode->is_directory ? -EISDIR : new_descriptor(disk, inode, mode != DISK_READ);
}

static void sim_close(struct disk *base, int fd)
{
    struct sim_disk *disk = disk_of(base);
    struct descriptor *descriptor = descriptor_of(disk, fd);
    disk_model_release(disk, descriptor->inode);
    descriptor->inode = NULL;
    disk->open_count--;
}

static ssize_t sim_read(struct disk *base, int fd, void *data, size_t size, uint64_t position,
                        bool wait)
{
    struct sim_disk *disk = disk_of(base);
    const struct buffer *bytes = &descriptor_of(disk, fd)->inode->bytes;
    if (!admit(disk))
        return -EIO;
    if (position >= bytes->size || size == 0)
        return 0;
    if (!wait && random_percent(&disk->random, disk->faults.cold))
        return -EAGAIN;
    if (strikes(disk, disk->faults.read))
        return -EIO;
    size = MIN(size, bytes->size - position);
    memcpy(data, bytes->data + position, size);
    return (ssize_t)size;
}

static int sim_write(struct disk *base, int fd, const void *data, size_t size, uint64_t position)
{
    struct sim_disk *disk = disk_of(base);
    const struct descriptor *descriptor = descriptor_of(disk, fd);
    assert(descriptor->writable);
    if (!admit(disk))
        return -EIO;

    int rc = 0;
    uint64_t end_max = descriptor->inode->bytes.size + room(disk);
    if (size > 0 && position + size > end_max) {
        size = end_max - MIN(position, end_max);
        disk->fault_count++;
        rc = -ENOSPC;
    } else if (strikes(disk, disk->faults.write)) {
        size = random_below(&disk->random, size + 1);
        rc = -EIO;
    }
    disk_model_write(disk, descriptor->inode, position, (struct slice){data, size});
    return rc;
}

static int sim_truncate(struct disk *base, int fd, uint64_t size)
{
    struct sim_disk *disk = disk_of(base);
    const struct descriptor *descriptor = descriptor_of(disk, fd);
    assert(descriptor->writable);
    if (!admit(disk) || strikes(disk, disk->faults.write))
        return -EIO;
    disk_model_truncate(disk, descriptor->inode, size);
    return 0;
}

static int64_t sim_size(struct disk *base, int fd)
{
    struct sim_disk *disk = disk_of(base);
    return admit(disk) ? (int64_t)descriptor_of(disk, fd)->inode->bytes.size : -EIO;
}

static int sim_sync(struct disk *base, int fd)
{
    struct sim_disk *disk = disk_of(base);
    struct inode *file = descriptor_of(disk, fd)->inode;
    if (!admit(disk))
        return -EIO;
    disk->sync_count++;
    if (strikes(disk, disk->faults.sync)) {
        disk_model_fail_sync(disk, file);
        return -EIO;
    }
    disk_model_sync_file(disk, file);
    return 0;
}

static bool sim_sync_all_pays(struct disk *base, int fd, size_t sync_count)
{
    (void)sync_count;
    descriptor_of(disk_of(base), fd);
    return true;
}

static int sim_sync_all(struct disk *base, int fd)
{
    struct sim_disk *disk = disk_of(base);
    descriptor_of(disk, fd);
    if (!admit(disk))
        return -EIO;
    disk->sync_count++;
    if (strikes(disk, disk->faults.sync))
        return -EIO;
    disk_model_sync_all(disk);
    return 0;
}

static int sim_make_directory(struct disk *base, const char *path)
{
    struct sim_disk *disk = disk_of(base);
    struct place place;
    struct inode *inode;
    int rc = admit(disk) ? resolve(disk, path, &place, &inode) : -EIO;
    if (rc < 0)
        return rc;
    if (inode)
        return -EEXIST;
    if (strikes(disk, disk->faults.write))
        return -EIO;
    disk_model_link(disk, NULL, &place, disk_model_new_inode(disk, true));
    return 0;
}

static int sim_sync_directory(struct disk *base, const char *path)
{
    struct sim_disk *disk = disk_of(base);
    struct inode *directory;
    int rc = find_directory(disk, path, &directory);
    if (rc < 0)
        return rc;
    disk->directory_sync_count++;
    if (strikes(disk, disk->faults.sync))
        return -EIO;
    disk_model_sync_directory(disk, directory);
    return 0;
}

static int sim_rename(struct disk *base, const char *from_path, const char *to_path)
{
    struct sim_disk *disk = disk_of(base);
    struct place from, to;
    struct inode *inode = NULL, *replaced = NULL;
    int rc = admit(disk) ? find(disk, from_path, &from, &inode) : -EIO;
    if (rc == 0)
        rc = resolve(disk, to_path, &to, &replaced);
    if (rc != 0 || replaced == inode)
        return rc;
    if (replaced && replaced->is_directory != inode->is_directory)
        return inode->is_directory ? -ENOTDIR : -EISDIR;
    if (replaced && replaced->entries)
        return -ENOTEMPTY;
    if (strikes(disk, disk->faults.write))
        return -EIO;
    disk_model_link(disk, &from, &to, inode);
    return 0;
}

/* As on a file system without hard links. */
static int sim_link(struct disk *base, const char *from_path, const char *to_path)
{
    (void)base;
    (void)from_path;
    (void)to_path;
    return -EPERM;
}

/* Chance decides which reads are cold. */
static void sim_evict(struct disk *base, const char *path)
{
    (void)base;
    (void)path;
}

static int sim_remove(struct disk *base, const char *path)
{
    struct sim_disk *disk = disk_of(base);
    struct place place;
    struct inode *inode;
    int rc = admit(disk) ? find(disk, path, &place, &inode) : -EIO;
    if (rc < 0)
        return rc;
    if (inode->entries)
        return -ENOTEMPTY;
    if (inode == disk->root)
        return -EBUSY;
    if (strikes(disk, disk->faults.write))
        return -EIO;
    disk_model_link(disk, &place, NULL, inode);
    return 0;
}

static int sim_list(struct disk *base, const char *path, struct buffer *names)
{
    struct inode *directory;
    int rc = find_directory(disk_of(base), path, &directory);
    if (rc < 0)
        return rc;
    for (const struct entry *entry = directory->entries; entry; entry = entry->hh.next)
        buffer_append(names, entry->name, strlen(entry->name) + 1);
    return 0;
}

static int sim_space(struct disk *base, const char *path, struct disk_space *space)
{
    struct sim_disk *disk = disk_of(base);
    struct place place;
    struct inode *inode;
    *space = (struct disk_space){
        .used_bytes = disk->used_bytes, .free_bytes = room(disk), .free_inodes = UINT64_MAX};
    return admit(disk) ? find(disk, path, &place, &inode) : -EIO;
}

struct sim_disk *sim_disk_new(uint64_t seed)
{
    struct sim_disk *disk = memory_zeroed(sizeof *disk);
    disk->disk = (struct disk){
        .open = sim_open,
        .close = sim_close,
        .read = sim_read,
        .write = sim_write,
        .write_bulk = sim_write,
        .truncate = sim_truncate,
        .size = sim_size,
        .sync = sim_sync,
        .sync_all = sim_sync_all,
        .sync_all_pays = sim_sync_all_pays,
        .make_directory = sim_make_directory,
        .sync_directory = sim_sync_directory,
        .rename = sim_rename,
        .link = sim_link,
        .remove = sim_remove,
        .list = sim_list,
        .evict = sim_evict,
        .space = sim_space,
    };
    disk->capacity_bytes = (uint64_t)MIB * MIB;
    disk->random.state = seed;
    sim_disk_wipe(disk);
    return disk;
}

void sim_disk_free(struct sim_disk *disk)
{
    disk_model_clear(disk);
    free(disk->descriptors);
    free(disk);
}

void sim_disk_crash_after(struct sim_disk *disk, uint64_t calls)
{
    disk->last_call = calls == NEVER ? NEVER : disk->call_count + calls;
}

void sim_disk_revive(struct sim_disk *disk)
{
    disk->dead = false;
    disk->last_call = NEVER;
}

void sim_disk_power_cut(struct sim_disk *disk, enum power_cut cut)
{
    assert(disk->open_count == 0);
    disk_model_power_cut(disk, cut);
    sim_disk_revive(disk);
}

void sim_disk_wipe(struct sim_disk *disk)
{
    assert(disk->open_count == 0);
    disk_model_clear(disk);
    disk->root = disk_model_new_inode(disk, true);
    disk->root->users = 1;
    sim_disk_revive(disk);
}

struct slice sim_disk_peek(struct sim_disk *disk, const char *path)
{
    struct place place;
    struct inode *file;
    return find(disk, path, &place, &file) < 0 ? (struct slice){0} : buffer_slice(&file->bytes);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the directories.
static void collect_paths(const struct inode *directory, const char *prefix, struct buffer *paths)
{
    for (const struct entry *entry = directory->entries; entry; entry = entry->hh.next) {
        char *path = memory_format("%s/%s", prefix, entry->name);
        if (entry->inode->is_directory)
            collect_paths(entry->inode, path, paths);
        else
            buffer_append(paths, path, strlen(path) + 1);
        free(path);
    }
}

void sim_disk_paths(struct sim_disk *disk, struct buffer *paths)
{
    collect_paths(disk->root, "", paths);
}

bool sim_disk_flip(struct sim_disk *disk, const char *path, uint64_t position)
{
    struct place place;
    struct inode *file;
    if (find(disk, path, &place, &file) < 0 || position >= file->bytes.size)
        return false;
    disk_model_flip(file, position, (uint8_t)(1 << random_below(&disk->random, 8)));
    return true;
}

char *sim_disk_flip_random(struct sim_disk *disk, const char *part)
{
    struct buffer paths = {0};
    sim_disk_paths(disk, &paths);

    const char *chosen = NULL;
    uint64_t candidates = 0;
    for (size_t at = 0; at < paths.size; at += strlen((char *)paths.data + at) + 1) {
        const char *path = (char *)paths.data + at;
        if (strstr(path, part) && sim_disk_peek(disk, path).size > 0 &&
            random_below(&disk->random, ++candidates) == 0)
            chosen = path;
    }
    char *path = chosen ? memory_string(chosen) : NULL;
    if (path)
        sim_disk_flip(disk, path, random_below(&disk->random, sim_disk_peek(disk, path).size));
    buffer_free(&paths);
    return path;
}
