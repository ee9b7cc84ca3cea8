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

static bool is_shut(const struct rotation_barrier *barrier, const struct meta_file *file)
{
    const struct shut_file *found;
    HASH_FIND(hh, barrier->files, &file->chain, sizeof file->chain, found);
    return found;
}

static bool has_room(const struct rotation_barrier *barrier)
{
    return barrier->gathering && HASH_COUNT(barrier->files) < ROTATION_FILES_MAX;
}

static void shut(struct leader *leader, const struct meta_file *file)
{
    struct rotation_barrier *barrier = &leader->barrier;
    assert(has_room(barrier) && !file->rotated);
    if (!barrier->files) {
        barrier->shut_ms = barrier->moved_ms = partition_now(leader->partition);
        barrier->end_offset = 0;
    }
    struct shut_file *entry = memory_zeroed(sizeof *entry);
    entry->id = file->id;
    entry->chain = file->chain;
    HASH_ADD(hh, barrier->files, chain, sizeof entry->chain, entry);
    struct log_file_end end = log_file_end(leader->partition->log, file->id);
    barrier->end_offset = MAX(barrier->end_offset, end.offset);
}

/* Whether the controller is slow to answer. Then only the files that are shut wait for it, and
 * others that fall due grow past their limits. */
static bool stalled(const struct leader *leader)
{
    uint64_t proposed_ms = leader->barrier.proposed_ms;
    return proposed_ms && partition_now(leader->partition) >= proposed_ms + ROTATION_WAIT_MS_MAX;
}

/* Batches that are refused lose their turn to those of nearer writers, and cross the link again. So
 * they stay for as long as the rotation is only slow. */
uint64_t rotation_barrier_wait_deadline_ms(const struct leader *leader)
{
    uint64_t moved_ms = leader->barrier.moved_ms;
    if (leader->progress.hw < leader->barrier.end_offset)
        moved_ms =
            MAX(moved_ms, MAX(leader->advanced_ms, partition_saturated_ms(leader->partition)));
    return moved_ms + ROTATION_WAIT_MS_MAX +
           2 * (uint64_t)leader->partition->host->disk_allowance_ms;
}

/* A rotation gives the file's owner one more. Without room for that, only this file grows past its
 * limit. A table that is full for root too suspends the barrier instead. */
static bool owner_has_room(const struct leader *leader, const struct meta_file *file)
{
    const struct shares *shares = &leader->partition->host->metadata->shares;
    return file->attributes.uid == HOLDER_ROOT ||
           shares_allow(&shares->files, file->attributes.uid);
}

bool rotation_barrier_bars(struct leader *leader, const struct meta_file *file, size_t size)
{
    struct rotation_barrier *barrier = &leader->barrier;
    if (is_shut(barrier, file))
        return true;
    if (!rotation_barrier_enabled(barrier) || barrier->suspended || stalled(leader) ||
        !is_due(leader, log_file_end(leader->partition->log, file->id), size) ||
        !owner_has_room(leader, file))
        return false;
    barrier->gathering |= !barrier->files;
    if (has_room(barrier))
        shut(leader, file);
    return true;
}

/* NULL if it has been rotated or removed. */
static const struct meta_file *live_file(const struct leader *leader, uint64_t id)
{
    const struct meta_file *file = metadata_file(leader->partition->host->metadata, id);
    return file && !file->rotated ? file : NULL;
}

static void report_full_share(struct leader *leader, const struct meta_file *file)
{
    struct problem problem;
    problem_set(&problem, -ENOSPC,
                "rotation is put off: user %u has a full share of the cluster's files",
                file->attributes.uid);
    problem_remedy(&problem, "remove some that are no longer needed");
    leader->partition->host->report(leader->partition, file->id, &problem);
}

void rotation_barrier_shut_due(struct leader *leader)
{
    struct rotation_barrier *barrier = &leader->barrier;
    barrier->gathering |= !barrier->files;
    while (barrier->due.size && has_room(barrier)) {
        uint64_t id;
        barrier->due.size -= sizeof id;
        memcpy(&id, barrier->due.data + barrier->due.size, sizeof id);
        const struct meta_file *file = live_file(leader, id);
        if (!file || is_shut(barrier, file))
            continue;
        if (owner_has_room(leader, file))
            shut(leader, file);
        else
            report_full_share(leader, file);
    }
    barrier->gathering = false;
    leader->partition->host->wake(leader->partition);
}

static void free_files(struct rotation_barrier *barrier)
{
    struct shut_file *each = barrier->files;
    HASH_CLEAR(hh, barrier->files);
    for (struct shut_file *next; each; each = next) {
        next = each->hh.next;
        free(each);
    }
}

void rotation_barrier_open(struct leader *leader)
{
    struct rotation_barrier *barrier = &leader->barrier;
    for (const struct shut_file *each = barrier->files; each; each = each->hh.next) {
        if (rotation_barrier_enabled(barrier) && live_file(leader, each->id))
            add_due(barrier, each->id);
    }
    free_files(barrier);
    leader->partition->host->wake(leader->partition);
}

void rotation_barrier_free(struct leader *leader)
{
    free_files(&leader->barrier);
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
