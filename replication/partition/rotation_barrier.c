#include "replication/partition/rotation_barrier.h"

#include "replication/partition/leader.h"

/* Which files are due */

/* rotate.ms divides UTC into periods, and a file holds the records of one. */
static int64_t period_end_ms(const struct rotation_barrier *barrier, int64_t time_ms)
{
    int64_t period_ms = (int64_t)barrier->rotate_ms;
    assert(period_ms > 0);
    return (MAX(time_ms, 0) / period_ms + 1) * period_ms;
}

/* Times never fall along a log. So after a batch from a clock that was far ahead, all later ones
 * bear its time, which hides their period. Such a file is rotated when the present one ends. */
static bool is_misdated(const struct leader *leader, int64_t time_ms)
{
    return cluster_clock_is_future(&leader->partition->host->cluster_clock, time_ms);
}

static void await_period_end(struct leader *leader, int64_t time_ms)
{
    struct rotation_barrier *barrier = &leader->barrier;
    if (!barrier->rotate_ms)
        return;
    if (is_misdated(leader, time_ms))
        time_ms = partition_wall_ms(leader->partition);
    int64_t end_ms = period_end_ms(barrier, time_ms);
    if (!barrier->period_end_ms || end_ms < barrier->period_end_ms)
        barrier->period_end_ms = end_ms;
}

/* Whether a file that is not empty has no place for `size` more bytes. */
static bool is_due(const struct leader *leader, struct log_file_end end, size_t size)
{
    const struct rotation_barrier *barrier = &leader->barrier;
    if (end.size == 0)
        return false;
    if (barrier->rotate_bytes && end.size + size > barrier->rotate_bytes)
        return true;
    return barrier->rotate_ms &&
           partition_wall_ms(leader->partition) >= period_end_ms(barrier, end.time_ms);
}

static void add_due(struct rotation_barrier *barrier, uint64_t file)
{
    buffer_append(&barrier->due, &file, sizeof file);
}

/* Looks at every file: when the epoch begins, when the settings change, and once a period. */
static void scan_files(struct leader *leader, bool period_over)
{
    const struct partition *partition = leader->partition;
    const struct meta_partition *meta =
        metadata_partition(partition->host->metadata, partition->id);
    leader->barrier.period_end_ms = 0;
    for (const struct meta_file *file = meta->files; file; file = file->by_name.next) {
        struct log_file_end end = log_file_end(partition->log, file->id);
        if (file->rotated || end.size == 0)
            continue;
        if (is_due(leader, end, 1) || (period_over && is_misdated(leader, end.time_ms)))
            add_due(&leader->barrier, file->id);
        else
            await_period_end(leader, end.time_ms);
    }
}

void rotation_barrier_update(struct leader *leader)
{
    struct rotation_barrier *barrier = &leader->barrier;
    uint64_t rotate_bytes = partition_setting(leader->partition, SETTING_ROTATE_BYTES);
    uint64_t rotate_ms = partition_setting(leader->partition, SETTING_ROTATE_MS);
    if (rotate_bytes == barrier->rotate_bytes && rotate_ms == barrier->rotate_ms)
        return;

    barrier->rotate_bytes = rotate_bytes;
    barrier->rotate_ms = rotate_ms;
    barrier->period_end_ms = 0;
    buffer_free(&barrier->due);
    if (rotation_barrier_enabled(barrier))
        scan_files(leader, false);
}

void rotation_barrier_on_append(struct leader *leader, const struct batch *batch)
{
    struct rotation_barrier *barrier = &leader->barrier;
    if (batch->position < barrier->rotate_bytes &&
        batch->position + batch->length >= barrier->rotate_bytes)
        add_due(barrier, batch->file);
    await_period_end(leader, batch->time_ms);
}

/* Shutting and opening */

static void shut(struct leader *leader, const struct meta_file *file, bool listed)
{
    assert(!leader->barrier.file && !file->rotated);
    leader->barrier.file = file->id;
    leader->barrier.chain = file->chain;
    leader->barrier.listed = listed;
    leader->barrier.shut_ms = partition_now(leader->partition);
}

/* Whether the controller is slow to answer. Then only the file that is shut waits for it, and
 * others that fall due grow past their limits. */
static bool stalled(const struct leader *leader)
{
    uint64_t proposed_ms = leader->barrier.proposed_ms;
    return proposed_ms && partition_now(leader->partition) >= proposed_ms + ROTATION_WAIT_MS_MAX;
}

bool rotation_barrier_bars(struct leader *leader, const struct meta_file *file, size_t size)
{
    const struct rotation_barrier *barrier = &leader->barrier;
    if (barrier->file && file->chain == barrier->chain)
        return true;
    if (!rotation_barrier_enabled(barrier) || barrier->suspended || stalled(leader) ||
        !is_due(leader, log_file_end(leader->partition->log, file->id), size))
        return false;
    if (!barrier->file)
        shut(leader, file, false);
    return true;
}

void rotation_barrier_shut_next(struct leader *leader)
{
    struct rotation_barrier *barrier = &leader->barrier;
    assert(!barrier->file);
    while (barrier->due.size && !barrier->file) {
        uint64_t id;
        barrier->due.size -= sizeof id;
        memcpy(&id, barrier->due.data + barrier->due.size, sizeof id);
        const struct meta_file *file = metadata_file(leader->partition->host->metadata, id);
        if (file && !file->rotated)
            shut(leader, file, true);
    }
    leader->partition->host->wake(leader->partition);
}

void rotation_barrier_open(struct leader *leader)
{
    /* Files from the list take turns with those that a waiting batch finds due, so that neither
     * kind starves the other. */
    struct rotation_barrier *barrier = &leader->barrier;
    barrier->file = 0;
    if (!barrier->listed && !barrier->suspended)
        rotation_barrier_shut_next(leader);
    leader->partition->host->wake(leader->partition);
}

void rotation_barrier_suspend(struct leader *leader)
{
    assert(leader->barrier.file);
    add_due(&leader->barrier, leader->barrier.file);
    leader->barrier.suspended = true;
    rotation_barrier_open(leader);
}

void rotation_barrier_free(struct leader *leader)
{

    buffer_free(&leader->barrier.due);
}

/* Files that are still due from the last period go first, so that the list stays bounded. */
uint64_t rotation_barrier_step(struct leader *leader)
{
    struct rotation_barrier *barrier = &leader->barrier;
    if (!barrier->period_end_ms || barrier->due.size)
        return NEVER;
    if (partition_wall_ms(leader->partition) >= barrier->period_end_ms)
        scan_files(leader, true);
    return barrier->period_end_ms ? partition_deadline(leader->partition, barrier->period_end_ms)
                                  : NEVER;
}
