#include "replication/base/sync_meter.h"

#include <pthread.h>
#include <time.h>
#include <utlist.h>

#include "replication/base/clock.h"

/* A sync is remembered in the period in which it ends, and in the next. */
enum { PERIOD_MS = 10000 };

/* Each sync moves the mean by this part of its distance from it. */
enum { MEAN_SHARE = 4 };

static struct {
    pthread_mutex_t lock;
    struct metered_sync *under_way; /* Oldest first. */
    uint64_t ended_ms; /* When a sync last did. */
    double mean_ms;
    uint64_t period;
    uint64_t longest_ms, longest_before_ms; /* In that period, and in the one before it. */
} meter = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Takes the lock, and returns the time. */
static uint64_t enter(void)
{
    pthread_mutex_lock(&meter.lock);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t now_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / NS_PER_MS;
    uint64_t period = now_ms / PERIOD_MS;
    if (period != meter.period) {
        meter.longest_before_ms = period == meter.period + 1 ? meter.longest_ms : 0;
        meter.longest_ms = 0;
        meter.period = period;
    }
    return now_ms;
}

void sync_meter_begin(struct metered_sync *sync)
{
    sync->began_ms = enter();
    DL_APPEND(meter.under_way, sync);
    pthread_mutex_unlock(&meter.lock);
}

void sync_meter_end(struct metered_sync *sync)
{
    meter.ended_ms = enter();
    uint64_t took_ms = meter.ended_ms - sync->began_ms;
    meter.longest_ms = MAX(meter.longest_ms, took_ms);
    meter.mean_ms += ((double)took_ms - meter.mean_ms) / MEAN_SHARE;
    DL_DELETE(meter.under_way, sync);
    pthread_mutex_unlock(&meter.lock);
}

struct disk_pace sync_meter_read(void)
{
    uint64_t now_ms = enter();
    struct disk_pace pace = {.oldest_ms = meter.under_way ? now_ms - meter.under_way->began_ms : 0};
    pace.standstill_ms = MIN(pace.oldest_ms, now_ms - meter.ended_ms);
    pace.sync_ms = MAX(pace.oldest_ms, MAX(meter.longest_ms, meter.longest_before_ms));
    pthread_mutex_unlock(&meter.lock);
    return pace;
}

uint64_t sync_meter_usual_ms(void)
{
    enter();
    uint64_t usual_ms = (uint64_t)meter.mean_ms;
    pthread_mutex_unlock(&meter.lock);
    return usual_ms;
}

uint64_t sync_meter_idle_ms(void)
{
    uint64_t now_ms = enter();
    uint64_t idle_ms = meter.under_way ? 0 : now_ms - meter.ended_ms;
    pthread_mutex_unlock(&meter.lock);
    return idle_ms;
}
