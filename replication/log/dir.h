/* One log's directory: its files, read and written on the loop through the pool of descriptors.
 * Open logs and inspect.c use it. Jobs open their own descriptors. */
#pragma once

#include "replication/base/problem.h"
#include "replication/log/descriptors.h"
#include "replication/log/disk_file.h"

struct log_dir {
    struct disk *disk;
    struct descriptors *pool;
    struct descriptor_group descriptors;
    char *path;
    uint32_t id; /* The partition's. Every envelope carries it. */
    bool read_only;
    bool dirty; /* A name has come or gone since the last flush began. */
};

/* The files in a directory, by kind, then number, then generation. */
struct listing {
    struct disk_file *files;
    size_t count;
};

int log_dir_list(struct log_dir *dir, struct listing *listing);
bool listing_has(const struct listing *listing, struct disk_file disk_file);

/* The latest generation of the segment that starts there, or NULL. */
const struct disk_file *listing_segment(const struct listing *listing, uint64_t base_offset);

/* A missing file reads as an empty one. With `cold`, bytes that are not in memory give -EAGAIN and
 * are named there; without it the call waits. */
ssize_t log_dir_read(struct log_dir *dir, struct extent extent, void *data, struct extent *cold);
int64_t log_dir_size(struct log_dir *dir, struct disk_file disk_file);

/* Appends a whole file to `content`. Returns -ENOENT if it is missing. */
int log_dir_load(struct log_dir *dir, struct disk_file disk_file, size_t size_max,
                 struct buffer *content);

/* These make the file if it is missing. */
int log_dir_write(struct log_dir *dir, struct extent extent, const void *data);
int log_dir_write_bulk(struct log_dir *dir, struct extent extent, const void *data);
int log_dir_touch(struct log_dir *dir, struct disk_file disk_file);

/* Writes the bytes from `start` to `end` over themselves, so that the next sync covers them. */
int log_dir_rewrite(struct log_dir *dir, struct disk_file disk_file, uint64_t start, uint64_t end);

/* Cuts off what lies beyond `size`. It never extends a file. */
int log_dir_trim(struct log_dir *dir, struct disk_file disk_file, uint64_t size);

/* A missing file is no error. */
int log_dir_remove(struct log_dir *dir, struct disk_file disk_file);

/* Neither file has a descriptor in the pool. */
int log_dir_rename(struct log_dir *dir, struct disk_file from, struct disk_file to);

/* These two block until the file's bytes, or the directory's names, are durable. */
int log_dir_sync_file(struct log_dir *dir, struct disk_file disk_file);
int log_dir_sync(struct log_dir *dir);

/* Close descriptors. They are opened again when needed. */
void log_dir_release_file(struct log_dir *dir, struct disk_file disk_file);
void log_dir_release(struct log_dir *dir);

/* Puts into words why the log in it cannot be opened, and returns `rc`. */
int log_dir_explain(const struct log_dir *dir, int rc, struct problem *problem);
