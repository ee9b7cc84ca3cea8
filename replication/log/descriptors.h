/* A bounded pool of open descriptors, which closes the least recently used. Only the event loop
 * uses it: jobs open their own. */
#pragma once

#include "replication/base/disk.h"

struct descriptor;

/* The descriptors of one owner. It must not move while it has any. Zeroed, it is empty. */
struct descriptor_group {
    struct descriptor *members;
};

struct descriptor_key {
    struct descriptor_group *group;
    uint64_t kind;
    uint64_t number;
};

struct descriptors {
    struct disk *disk;
    uint32_t capacity;
    struct descriptor *table;
    struct descriptor *by_age; /* The least recently used comes first. */
};

void descriptors_limit(struct descriptors *pool, uint32_t capacity);

/* These two lend a descriptor until the next call on the pool. The first gives -1 if none is open,
 * the second a negative errno. */
int descriptors_find(struct descriptors *pool, struct descriptor_key key);
int descriptors_open(struct descriptors *pool, struct descriptor_key key, const char *path,
                     enum disk_mode mode);

void descriptors_close(struct descriptors *pool, struct descriptor_key key);
void descriptors_close_group(struct descriptors *pool, struct descriptor_group *group);
