/* One log's directory: its parts, read and written through the pool of descriptors. */
#pragma once

#include "replication/base/problem.h"
#include "replication/log/descriptors.h"
#include "replication/log/disk_file.h"

struct folder {
    struct disk *disk;
    struct descriptors *pool;
    struct descriptor_group descriptors;
    char *path;
    uint32_t id; /* The partition's. Every record carries it. */
    bool read_only;
    bool dirty; /* A name has come or gone since the last flush began. */
};

/* The parts in a folder, by kind, then number, then generation. */
struct listing {
    struct part *parts;
    size_t count;
};

int folder_list(struct folder *folder, struct listing *listing);
bool listing_has(const struct listing *listing, struct part part);

/* The latest generation of the segment that starts there, or NULL. */
const struct part *listing_segment(const struct listing *listing, uint64_t base_offset);

/* A missing part reads as an empty one. With `cold`, bytes that are not in memory give -EAGAIN and
 * are named there; without it the call waits. */
ssize_t folder_read(struct folder *folder, struct extent extent, void *data, struct extent *cold);
int64_t folder_size(struct folder *folder, struct part part);

/* Appends a whole part to `content`. Returns -ENOENT if it is missing. */
int folder_load(struct folder *folder, struct part part, size_t size_max, struct buffer *content);

/* These make the part if it is missing. */
int folder_write(struct folder *folder, struct extent extent, const void *data);
int folder_write_bulk(struct folder *folder, struct extent extent, const void *data);
int folder_touch(struct folder *folder, struct part part);

/* Writes the bytes from `start` to `end` over themselves, so that the next sync covers them. */
int folder_rewrite(struct folder *folder, struct part part, uint64_t start, uint64_t end);

/* Cuts off what lies beyond `size`. It never extends a part. */
int folder_trim(struct folder *folder, struct part part, uint64_t size);

/* A missing part is no error. */
int folder_remove(struct folder *folder, struct part part);

/* Neither part has a descriptor in the pool. */
int folder_rename(struct folder *folder, struct part from, struct part to);

/* These two block until the part's bytes, or the folder's names, are durable. */
int folder_sync_part(struct folder *folder, struct part part);
int folder_sync(struct folder *folder);

/* Close descriptors. They are opened again when needed. */
void folder_release_part(struct folder *folder, struct part part);
void folder_release(struct folder *folder);

/* Puts into words why the log in it cannot be opened, and returns `rc`. */
int folder_explain(const struct folder *folder, int rc, struct problem *problem);
