#include "tests/sim/disk_model.h"

#include <string.h>
#include <utlist.h>

struct inode *disk_model_new_inode(struct sim_disk *disk, bool is_directory)
{
    struct inode *inode = memory_zeroed(sizeof *inode);
    inode->is_directory = is_directory;
    LL_PREPEND(disk->inodes, inode);
    return inode;
}

void disk_model_release(struct sim_disk *disk, struct inode *inode)
{
    assert(inode->users > 0);
    if (--inode->users == 0) {
        disk->used_bytes -= inode->bytes.size;
        buffer_free(&inode->bytes);
    }
}

/* Bytes */

static void resize(struct buffer *bytes, uint64_t size)
{
    if (size > bytes->size) {
        size_t gap = size - bytes->size;
        memset(buffer_extend(bytes, gap), 0, gap);
    }
    bytes->size = size;
}

static void apply_write(struct buffer *bytes, const struct unsynced_write *unsynced)
{
    if (unsynced->size == 0 || unsynced->position + unsynced->size > bytes->size)
        resize(bytes, unsynced->position + unsynced->size);
    if (unsynced->size > 0)
        memcpy(bytes->data + unsynced->position, unsynced->data, unsynced->size);
}

/* Stores one stretch of a write. The file may or may not have grown to hold the rest. */
static void tear_write(struct random *random, struct buffer *bytes,
                       const struct unsynced_write *unsynced)
{
    size_t start = random_percent(random, 70) ? 0 : random_below(random, unsynced->size);
    size_t size = random_below(random, unsynced->size - start + 1);
    size_t end = unsynced->position + (random_percent(random, 50) ? unsynced->size : start + size);
    resize(bytes, MAX(bytes->size, end));
    if (size > 0)
        memcpy(bytes->data + unsynced->position + start, unsynced->data + start, size);
}

static void record_write(struct sim_disk *disk, struct inode *file, uint64_t position,
                         struct slice data)
{
    struct unsynced_write *unsynced = memory_resize(NULL, sizeof *unsynced + data.size);
    *unsynced = (struct unsynced_write){.position = position, .size = data.size};
    if (data.size > 0)
        memcpy(unsynced->data, data.data, data.size);
    if (!file->writes)
        DL_APPEND2(disk->dirty_inodes, file, dirty_prev, dirty_next);
    DL_APPEND(file->writes, unsynced);

    disk->used_bytes -= file->bytes.size;
    apply_write(&file->bytes, unsynced);
    disk->used_bytes += file->bytes.size;
}

void disk_model_write(struct sim_disk *disk, struct inode *file, uint64_t position,
                      struct slice data)
{
    if (data.size > 0)
        record_write(disk, file, position, data);
}

void disk_model_truncate(struct sim_disk *disk, struct inode *file, uint64_t size)
{
    record_write(disk, file, size, (struct slice){0});
}

static void forget_writes(struct sim_disk *disk, struct inode *file)
{
    if (file->writes)
        DL_DELETE2(disk->dirty_inodes, file, dirty_prev, dirty_next);
    struct unsynced_write *unsynced, *next;
    DL_FOREACH_SAFE(file->writes, unsynced, next)
        free(unsynced);
    file->writes = NULL;
}

void disk_model_sync_file(struct sim_disk *disk, struct inode *file)
{
    const struct unsynced_write *unsynced;
    DL_FOREACH(file->writes, unsynced)
        apply_write(&file->durable_bytes, unsynced);
    forget_writes(disk, file);
}

/* Linux marks the pages clean although it could not write them, so no later sync tries again. */
void disk_model_fail_sync(struct sim_disk *disk, struct inode *file)
{
    const struct unsynced_write *unsynced;
    DL_FOREACH(file->writes, unsynced) {
        if (unsynced->size == 0 || random_percent(&disk->random, 30))
            apply_write(&file->durable_bytes, unsynced);
    }
    forget_writes(disk, file);
    disk_model_truncate(disk, file, file->bytes.size);
}

void disk_model_flip(struct inode *file, uint64_t position, uint8_t mask)
{
    file->bytes.data[position] ^= mask;
    if (position < file->durable_bytes.size)
        file->durable_bytes.data[position] ^= mask;

    struct unsynced_write *unsynced;
    DL_FOREACH(file->writes, unsynced) {
        if (position >= unsynced->position && position - unsynced->position < unsynced->size)
            unsynced->data[position - unsynced->position] ^= mask;
    }
}

/* Names */

static struct entry *find_entry(struct entry *entries, const char *name)
{
    struct entry *entry;
    HASH_FIND_STR(entries, name, entry);
    return entry;
}

struct inode *disk_model_lookup(const struct place *place)
{
    if (place->name[0] == '\0')
        return place->directory;
    const struct entry *entry = find_entry(place->directory->entries, place->name);
    return entry ? entry->inode : NULL;
}

/* Points a name at `inode`, or removes it if that is NULL. Returns what it pointed at before. */
static struct inode *set_entry(struct entry **entries, const char *name, struct inode *inode)
{
    struct entry *entry = find_entry(*entries, name);
    if (!entry) {
        size_t size = strlen(name);
        entry = memory_zeroed(sizeof *entry + size + 1);
        memcpy(entry->name, name, size + 1);
        HASH_ADD(hh, *entries, name, size, entry);
    }
    struct inode *before = entry->inode;
    entry->inode = inode;
    if (!inode) {
        HASH_DELETE(hh, *entries, entry);
        free(entry);
    }
    return before;
}

static void free_entries(struct entry **entries)
{
    struct entry *entry = *entries;
    HASH_CLEAR(hh, *entries);
    for (struct entry *next; entry; entry = next) {
        next = entry->hh.next;
        free(entry);
    }
}

void disk_model_link(struct sim_disk *disk, const struct place *from, const struct place *to,
                     struct inode *inode)
{
    struct unsynced_link *relink = memory_zeroed(sizeof *relink);
    relink->inode = inode;
    DL_APPEND(disk->relinks, relink);
    if (to) {
        relink->to = *to;
        inode->users++;
        struct inode *replaced = set_entry(&to->directory->entries, to->name, inode);
        if (replaced)
            disk_model_release(disk, replaced);
    }
    if (from) {
        relink->from = *from;
        set_entry(&from->directory->entries, from->name, NULL);
        disk_model_release(disk, inode);
    }
}

static void apply_relink(const struct unsynced_link *relink)
{
    if (relink->from.directory)
        set_entry(&relink->from.directory->durable_entries, relink->from.name, NULL);
    if (relink->to.directory)
        set_entry(&relink->to.directory->durable_entries, relink->to.name, relink->inode);
}

static void forget_relinks(struct sim_disk *disk)
{
    struct unsynced_link *relink, *next;
    DL_FOREACH_SAFE(disk->relinks, relink, next)
        free(relink);
    disk->relinks = NULL;
}

/* A rename between directories takes with it what came before it in the other directory. */
// NOLINTNEXTLINE(misc-no-recursion): each call has fewer changes before `end`.
static void sync_relinks(struct sim_disk *disk, struct inode *directory,
                         const struct unsynced_link *end)
{
    for (struct unsynced_link *relink = disk->relinks, *next; relink != end; relink = next) {
        next = relink->next;
        struct inode *from = relink->from.directory, *to = relink->to.directory;
        if (from != directory && to != directory)
            continue;
        if (from && to && from != to)
            sync_relinks(disk, from == directory ? to : from, relink);
        apply_relink(relink);
        DL_DELETE(disk->relinks, relink);
        free(relink);
    }
}

void disk_model_sync_directory(struct sim_disk *disk, struct inode *directory)
{
    sync_relinks(disk, directory, NULL);
}

void disk_model_sync_all(struct sim_disk *disk)
{
    const struct unsynced_link *relink;
    DL_FOREACH(disk->relinks, relink)
        apply_relink(relink);
    forget_relinks(disk);

    while (disk->dirty_inodes)
        disk_model_sync_file(disk, disk->dirty_inodes);
}

/* Power cuts */

static bool same_place(const struct place *a, const struct place *b)
{
    return a->directory && a->directory == b->directory && strcmp(a->name, b->name) == 0;
}

/* No file system reorders the changes to one name. */
static bool follows_a_dropped_relink(const struct sim_disk *disk,
                                     const struct unsynced_link *relink)
{
    for (const struct unsynced_link *old = disk->relinks; old != relink; old = old->next) {
        if (old->dropped &&
            (same_place(&old->from, &relink->from) || same_place(&old->from, &relink->to) ||
             same_place(&old->to, &relink->from) || same_place(&old->to, &relink->to)))
            return true;
    }
    return false;
}

static void cut_file(struct sim_disk *disk, struct inode *file, uint32_t keep_percent)
{
    struct random *random = &disk->random;
    const struct unsynced_write *unsynced;
    DL_FOREACH(file->writes, unsynced) {
        if (random_percent(random, keep_percent))
            apply_write(&file->durable_bytes, unsynced);
        else if (keep_percent > 0 && unsynced->size > 0 && random_percent(random, 40))
            tear_write(random, &file->durable_bytes, unsynced);
    }
    forget_writes(disk, file);
}

/* Makes visible what can be reached from `inode` by durable names. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the directories.
static void restore(struct sim_disk *disk, struct inode *inode)
{
    if (inode->users++ > 0)
        return;
    buffer_append(&inode->bytes, inode->durable_bytes.data, inode->durable_bytes.size);
    disk->used_bytes += inode->bytes.size;

    for (const struct entry *entry = inode->durable_entries; entry; entry = entry->hh.next) {
        set_entry(&inode->entries, entry->name, entry->inode);
        restore(disk, entry->inode);
    }
}

static void free_unused_inodes(struct sim_disk *disk)
{
    for (struct inode **link = &disk->inodes; *link;) {
        struct inode *inode = *link;
        if (inode->users > 0) {
            link = &inode->next;
            continue;
        }
        *link = inode->next;
        forget_writes(disk, inode);
        free_entries(&inode->entries);
        free_entries(&inode->durable_entries);
        buffer_free(&inode->bytes);
        buffer_free(&inode->durable_bytes);
        free(inode);
    }
}

void disk_model_power_cut(struct sim_disk *disk, enum power_cut cut)
{
    uint32_t keep_percent = cut == POWER_CUT_KEEP ? 100 : 0;
    if (cut == POWER_CUT_RANDOM)
        keep_percent = random_between(&disk->random, 10, 95);

    struct unsynced_link *relink;
    DL_FOREACH(disk->relinks, relink) {
        relink->dropped =
            !random_percent(&disk->random, keep_percent) || follows_a_dropped_relink(disk, relink);
        if (!relink->dropped)
            apply_relink(relink);
    }
    forget_relinks(disk);

    struct inode *inode;
    LL_FOREACH(disk->inodes, inode) {
        cut_file(disk, inode, keep_percent);
        free_entries(&inode->entries);
        inode->bytes.size = 0;
        inode->users = 0;
    }
    disk->used_bytes = 0;
    restore(disk, disk->root);
    free_unused_inodes(disk);
}

void disk_model_clear(struct sim_disk *disk)
{
    forget_relinks(disk);
    struct inode *inode;
    LL_FOREACH(disk->inodes, inode)
        inode->users = 0;
    free_unused_inodes(disk);
    disk->root = NULL;
    disk->used_bytes = 0;
}
