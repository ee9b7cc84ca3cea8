/* One log's directory: its parts, read and written through the pool of descriptors. */
#pragma once

#include "replication/base/problem.h"
#include "replication/log/descriptors.h"
#include "replication/log/disk_file.h"

struct log_dir {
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

int log_dir_list(struct log_dir *dir, struct listing *listing);
bool listing_has(const struct listing *listing, struct part part);

/* The latest generation of the segment that starts there, or NULL. */
const struct part *listing_segment(const struct listing *listing, uint64_t base_offset);

/* A missing part reads as an empty one. With `cold`, bytes that are not in memory give -EAGAIN and
 * are named there; without it the call waits. */
ssize_t log_dir_read(struct log_dir *dir, struct extent extent, void *data, struct extent *cold);
int64_t log_dir_size(struct log_dir *dir, struct part part);

/* Appends a whole part to `content`. Returns -ENOENT if it is missing. */
int log_dir_load(struct log_dir *dir, struct part part, size_t size_max, struct buffer *content);

/* These make the part if it is missing. */
int log_dir_write(struct log_dir *dir, struct extent extent, const void *data);
int log_dir_write_bulk(struct log_dir *dir, struct extent extent, const void *data);
int log_dir_touch(struct log_dir *dir, struct part part);

/* Writes the bytes from `start` to `end` over themselves, so that the next sync covers them. */
int log_dir_rewrite(struct log_dir *dir, struct part part, uint64_t start, uint64_t end);

/* Cuts off what lies beyond `size`. It never extends a part. */
int log_dir_trim(struct log_dir *dir, struct part part, uint64_t size);

/* A missing part is no error. */
int log_dir_remove(struct log_dir *dir, struct part part);

/* Neither part has a descriptor in the pool. */
int log_dir_rename(struct log_dir *dir, struct part from, struct part to);

/* These two block until the part's bytes, or the folder's names, are durable. */
int log_dir_sync_part(struct log_dir *dir, struct part part);
int log_dir_sync(struct log_dir *dir);

/* Close descriptors. They are opened again when needed. */
void log_dir_release_part(struct log_dir *dir, struct part part);
void log_dir_release(struct log_dir *dir);

/* Puts into words why the log in it cannot be opened, and returns `rc`. */
int log_dir_explain(const struct log_dir *dir, int rc, struct problem *problem);
