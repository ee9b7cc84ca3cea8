#include "replication/log/descriptors.h"

#include <uthash.h>
#include <utlist.h>

struct descriptor {
    struct descriptor_key key;
    int fd;
    struct descriptor *older, *newer;
    struct descriptor *prev, *next; /* In its group. */
    UT_hash_handle hh;
};

static struct descriptor *lookup(struct descriptors *pool, struct descriptor_key key)
{
    struct descriptor *descriptor;
    HASH_FIND(hh, pool->table, &key, sizeof key, descriptor);
    return descriptor;
}

static void discard(struct descriptors *pool, struct descriptor *descriptor)
{
    pool->disk->close(pool->disk, descriptor->fd);
    assert(pool->table);
    HASH_DEL(pool->table, descriptor);
    DL_DELETE2(pool->by_age, descriptor, older, newer);
    DL_DELETE(descriptor->key.group->members, descriptor);
    free(descriptor);
}

void descriptors_limit(struct descriptors *pool, uint32_t capacity)
{
    pool->capacity = capacity;
    while (pool->by_age && HASH_COUNT(pool->table) > capacity)
        discard(pool, pool->by_age);
}

int descriptors_find(struct descriptors *pool, struct descriptor_key key)
{
    struct descriptor *descriptor = lookup(pool, key);
    if (!descriptor)
        return -1;
    DL_DELETE2(pool->by_age, descriptor, older, newer);
    DL_APPEND2(pool->by_age, descriptor, older, newer);
    return descriptor->fd;
}

int descriptors_open(struct descriptors *pool, struct descriptor_key key, const char *path,
                     enum disk_mode mode)
{
    if (pool->by_age && HASH_COUNT(pool->table) >= pool->capacity)
        discard(pool, pool->by_age);

    int fd = pool->disk->open(pool->disk, path, mode);
    while ((fd == -EMFILE || fd == -ENFILE) && pool->by_age) {
        discard(pool, pool->by_age);
        fd = pool->disk->open(pool->disk, path, mode);
    }
    if (fd < 0)
        return fd;

    struct descriptor *descriptor = memory_zeroed(sizeof *descriptor);
    descriptor->key = key;
    descriptor->fd = fd;
    HASH_ADD(hh, pool->table, key, sizeof key, descriptor);
    DL_APPEND2(pool->by_age, descriptor, older, newer);
    DL_APPEND(key.group->members, descriptor);
    return fd;
}

void descriptors_close(struct descriptors *pool, struct descriptor_key key)
{
    struct descriptor *descriptor = lookup(pool, key);
    if (descriptor)
        discard(pool, descriptor);
}

void descriptors_close_group(struct descriptors *pool, struct descriptor_group *group)
{
    struct descriptor *descriptor, *next;
    DL_FOREACH_SAFE(group->members, descriptor, next)
        discard(pool, descriptor);
}
