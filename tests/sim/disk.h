/* A file system in memory that fails in every way that replication/base/disk.h allows.
 *
 * It starts with an empty root. "/a/b", "a/b" and "./a//b" are one path. It is not for threads.
 *
 *     struct sim_disk *disk = sim_disk_new(seed);
 *     sim_disk_crash_after(disk, 7);
 *     ... use &disk->disk until disk->dead, then close what was opened ...
 *     sim_disk_power_cut(disk, POWER_CUT_RANDOM);   or, if only the process died, sim_disk_revive()
 */
#pragma once

#include "replication/base/disk.h"
#include "tests/sim/random.h"

/* The chance of each fault in each call, in percent. Set them at any time. */
struct sim_disk_faults {
    uint32_t read; /* -EIO. */
    uint32_t write; /* -EIO, after writing any part. Also truncation and changes of names. */
    uint32_t sync; /* -EIO. Some unsynced bytes stay readable, but will never be durable. */
    uint32_t cold; /* -EAGAIN, from a read that will not wait. */
};

struct sim_disk {
    struct disk disk; /* What the code under test is given. */
    struct sim_disk_faults faults;
    uint64_t capacity_bytes; /* A write past it stores what fits and gives -ENOSPC. */

    void (*on_death)(void *context); /* If set, it runs in the call that finds the disk dead. */
    void *death_context;

    /* To be read only. */
    bool dead;
    uint64_t used_bytes; /* With files that are removed but still open. */
    uint32_t open_count;
    uint64_t call_count; /* All but close(). */
    uint64_t sync_count; /* Of files. */
    uint64_t directory_sync_count;
    uint64_t fault_count; /* Calls that were made to fail with -EIO or -ENOSPC. */

    /* Private. */
    struct random random;
    uint64_t last_call;
    struct inode *root, *inodes, *dirty_inodes;
    struct unsynced_link *relinks;
    struct descriptor *descriptors;
    size_t descriptor_count;
};

/* What becomes of each write, size change and change of a name that was not synced. */
enum power_cut {
    POWER_CUT_DROP,
    POWER_CUT_KEEP,
    POWER_CUT_RANDOM, /* Each on its own is dropped or kept. A write may also be torn. */
};

struct sim_disk *sim_disk_new(uint64_t seed);
void sim_disk_free(struct sim_disk *disk);

/* Lets `calls` more calls through. The next finds the disk dead: it and all after it give -EIO and
 * change nothing, except that close() works. NEVER calls the crash off. */
void sim_disk_crash_after(struct sim_disk *disk, uint64_t calls);

/* Ends the crash. What was written is still there, and what was unsynced still is. */
void sim_disk_revive(struct sim_disk *disk);

/* Leaves only what was synced, or chanced to be written, and revives the disk. Every descriptor
 * must be closed. */
void sim_disk_power_cut(struct sim_disk *disk, enum power_cut cut);

/* Removes everything, and revives the disk. Every descriptor must be closed. */
void sim_disk_wipe(struct sim_disk *disk);

/* Flips one bit of the byte at `position`, in memory and in what would survive. False if there is
 * none. */
bool sim_disk_flip(struct sim_disk *disk, const char *path, uint64_t position);

/* Flips a bit in one of the files that are not empty and have `part` in their path ("" for any).
 * Returns that path, such as "/data/a/b", for the caller to free; or NULL if there is none. */
char *sim_disk_flip_random(struct sim_disk *disk, const char *part);

/* A file's bytes, seen without a call or a fault; valid until it changes. Empty if it is absent. */
struct slice sim_disk_peek(struct sim_disk *disk, const char *path);

/* Appends the path of every file, each with its NUL, without a call or a fault. */
void sim_disk_paths(struct sim_disk *disk, struct buffer *paths);
