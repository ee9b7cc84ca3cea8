/* The time that a machine's syncs take. process.c calls it.
 *
 * A thread's turn runs in one step, so the time is paid afterwards: the thread stays busy for as
 * long as its syncs would have taken, and its work ends that much later. */
#pragma once

#include "replication/base/disk.h"

struct machine;

struct sync_time {
    uint32_t sync_us; /* The longest; a sync takes at least half of it. Set it at any time. */

    /* Private. */
    uint64_t paid_count; /* The disk's count of syncs, when the time was last paid. */
    uint64_t slow_from_us, slow_until_us; /* Syncs of about `slow_us` have been seen between. */
    uint32_t slow_us;
    uint64_t standstill_from_us; /* While jobs wait for workers that hang; else 0. */

    /* A faster pace since then, which is still remembered when that one is forgotten. */
    uint32_t lesser_us;
    uint64_t lesser_until_us;
};

/* Returns when a thread that was busy until `busy_until_us` ends the syncs that the machine has
 * made since the last call. */
uint64_t sync_time_pay(struct machine *machine, uint64_t busy_until_us);

/* Whether there are any such syncs. */
bool sync_time_owed(const struct machine *machine);

/* For a process that has just opened its node. Those syncs count as made before it started. */
void sync_time_reset(struct machine *machine);

/* The pace() of the disk of the machine that is entered. */
struct disk_pace sync_time_pace(struct disk *disk);
