/* The inside of a simulated disk: every file and directory twice, as it reads and as it would
 * survive, and the changes that lead from the second to the first. */
#pragma once

#include <uthash.h>

#include "tests/sim/disk.h"

struct entry {
    struct inode *inode;
    UT_hash_handle hh;
    char name[];
};

/* An unsynced write of `size` bytes; or, with a size of 0, a truncation at `position`. */
struct unsynced_write {
    uint64_t position;
    size_t size;
    struct unsynced_write *prev, *next;
    uint8_t data[];
};

struct inode {
    bool is_directory;
    uint32_t users; /* Names that can be seen, and descriptors. With none it takes no space. */
    struct buffer bytes, durable_bytes;
    struct unsynced_write *writes; /* Oldest first. */
    struct entry *entries, *durable_entries;
    struct inode *next; /* All are kept until the next power cut. */
    struct inode *dirty_prev, *dirty_next; /* Among those with unsynced writes. */
};

/* A name in a directory. The directory is NULL if there is no such place. */
struct place {
    struct inode *directory;
    char name[FILE_NAME_BYTES_MAX + 1];
};

/* An unsynced creation (only `to`), removal (only `from`) or rename. It is never torn. */
struct unsynced_link {
    struct place from, to;
    struct inode *inode;
    bool dropped;
    struct unsynced_link *prev, *next;
};

struct inode *disk_model_new_inode(struct sim_disk *disk, bool is_directory);
struct inode *disk_model_lookup(const struct place *place);
void disk_model_release(struct sim_disk *disk, struct inode *inode);

/* Changes that are seen at once, and are durable after a sync. */
void disk_model_write(struct sim_disk *disk, struct inode *file, uint64_t position,
                      struct slice data);
void disk_model_truncate(struct sim_disk *disk, struct inode *file, uint64_t size);
void disk_model_link(struct sim_disk *disk, const struct place *from, const struct place *to,
                     struct inode *inode);

void disk_model_sync_file(struct sim_disk *disk, struct inode *file);
void disk_model_fail_sync(struct sim_disk *disk, struct inode *file);
void disk_model_sync_directory(struct sim_disk *disk, struct inode *directory);
void disk_model_sync_all(struct sim_disk *disk);
void disk_model_flip(struct inode *file, uint64_t position, uint8_t mask);
void disk_model_power_cut(struct sim_disk *disk, enum power_cut cut);

/* Frees every inode, the root too. */
void disk_model_clear(struct sim_disk *disk);
