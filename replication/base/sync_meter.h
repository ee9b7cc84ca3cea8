/* Times the syncs of this process, on any thread. disk_posix.c tells it of each. */
#pragma once

#include "replication/base/disk.h"

/* A sync that is under way. It lives on the stack of the thread that waits for it. */
struct metered_sync {
    uint64_t began_ms;
    struct metered_sync *prev, *next;
};

void sync_meter_begin(struct metered_sync *sync);
void sync_meter_end(struct metered_sync *sync);
struct disk_pace sync_meter_read(void);

/* The mean time of the last few syncs. */
uint64_t sync_meter_usual_ms(void);

/* The time since a sync was last under way. */
uint64_t sync_meter_idle_ms(void);
