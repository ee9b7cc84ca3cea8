/* The file of the write-ahead ring: pages that are written beforehand, and then over and over.
 * ring.c writes it, and ring_contents.c reads it.
 *
 * Pages are numbered from 1 for ever, and each lies at its number modulo the file's count of pages.
 * A *write* is a run of pages with whole records, and is synced before the next begins. It starts
 * on a page of its own, so to tear it harms no earlier one. Every page has a head, so no user's
 * bytes can pass for one. */
#pragma once

#include "replication/base/disk.h"

#define RING_FILE_NAME "ring"

enum { RING_PAGE_BYTES = 4 * KIB, RING_PAGES_MIN = 8, RING_BYTES_MAX = 16 * MIB };

struct ring_file {
    struct disk *disk;
    int fd; /* Negative if there is no file. */
    uint32_t page_count;
    uint64_t storage_id; /* What its writes put on each page. */
};

struct ring_write {
    uint64_t first; /* Its first page. */
    uint64_t tail; /* The first page of the oldest write that is still needed. At most `first`. */
    struct slice records;
};

/* What reading the file has found. */
struct ring_scan {
    struct buffer records; /* Of the sound writes from the tail on, in order. */
    uint64_t next; /* Above every page in the file. 0 if none is sound. */
    uint64_t storage_id; /* On the newest page. */
    bool damaged; /* A write that had been synced is not whole. */
};

/* How many pages a write takes. One with no records takes one. */
uint32_t ring_file_pages(size_t record_bytes);

/* Returns -ENOENT if it is missing. One of an impossible size gets a `page_count` of 0. */
int ring_file_open(struct ring_file *file, struct disk *disk, const char *path,
                   enum disk_mode mode);

/* Replaces whatever is at `path` by a file with no sound page. Its name is not synced. */
int ring_file_create(struct ring_file *file, const char *path, uint32_t page_count);
void ring_file_close(struct ring_file *file);

/* Blocks until the write is durable. After a failure, only the same write may be tried again. */
int ring_file_write(const struct ring_file *file, const struct ring_write *write);

/* Returns 0, -EPROTONOSUPPORT or the disk's error. The caller frees the records either way. */
int ring_file_scan(const struct ring_file *file, struct ring_scan *scan);
