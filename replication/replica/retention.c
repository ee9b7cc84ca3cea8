/* Removes a partition's oldest rotated file for as long as that is too old, or the partition large
 * enough without it. Only the leader does, since only it knows the live files' sizes. */
#include "replication/replica/retention.h"

#include "replication/log/state.h"
#include "replication/replica/replica.h"

/* The most that are proposed together. */
enum { EXPIRED_FILES_MAX = COMMAND_SLOTS / 4 };

static void on_proposal_end(struct call *call, int rc)
{
    (void)rc; /* A refusal means that the metadata has changed, so the next step looks afresh. */
    struct replica *replica = CONTAINER_OF(call, struct replica, retention.group.call);
    local_partition_wake(replica->local);
    local_partition_release(replica->local);
}

static void expire(struct replica *replica, const struct meta_file *file)
{
    struct command command = {
        .type = COMMAND_EXPIRE_FILE,
        .partition = replica->partition->id,
        .partition_epoch = replica->partition->leadership.partition_epoch,
        .file = file->id,
    };
    struct proposal_group *group = &replica->retention.group;
    if (!group->call.pending) {
        local_partition_hold(replica->local);
        call_begin(&group->call, on_proposal_end);
    }
    proposal_group_add(replica->runtime, group, &command);
}

/* A file that is dated in the future is at least as old as the next newer one with a credible date.
 * If there is none, its age counts from now. The result is not stored, because the present clocks
 * may be the wrong ones. */
static void bound_age(struct replica *replica, const struct meta_file *file)
{
    const struct cluster_clock *clock = &replica->runtime->host.cluster_clock;
    while (file->newer && cluster_clock_is_future(clock, file->rotation.closed_ms))
        file = file->newer;
    int64_t age_ms = MAX(cluster_clock_ms(clock) - file->rotation.closed_ms, 0);
    replica->retention.bound_index = file->rotation.index;
    replica->retention.bound_ms = (int64_t)runtime_now(replica->runtime) - age_ms;
}

/* When the file reaches that age, on the monotonic clock. */
static uint64_t age_deadline(struct replica *replica, const struct meta_file *file, int64_t age_ms)
{
    const struct cluster_clock *clock = &replica->runtime->host.cluster_clock;
    if (!cluster_clock_informed(clock))
        return runtime_now(replica->runtime) + OUTAGE_TIMEOUT_MS;
    if (!cluster_clock_is_future(clock, file->rotation.closed_ms))
        return partition_deadline(replica->partition, file->rotation.closed_ms + age_ms);

    if (file->rotation.index > replica->retention.bound_index)
        bound_age(replica, file);
    return (uint64_t)MAX(replica->retention.bound_ms + age_ms, 0);
}

uint64_t retention_step(struct replica *replica)
{
    const struct partition *partition = replica->partition;
    uint64_t bytes_max = partition_setting(partition, SETTING_RETENTION_BYTES);
    uint64_t age_max_ms = partition_setting(partition, SETTING_RETENTION_MS);
    if ((!bytes_max && !age_max_ms) || !partition->leader || replica->retention.group.call.pending)
        return NEVER;

    /* Bytes above HW do not count, as they may yet be truncated. */
    struct log *log = partition->log;
    uint64_t excluded = log_uncommitted_bytes(log);
    uint64_t now_ms = runtime_now(replica->runtime);
    const struct meta_file *file =
        metadata_partition(replica->runtime->metadata, partition->id)->rotated;
    for (; file && replica->retention.group.count < EXPIRED_FILES_MAX; file = file->newer) {
        excluded += log_file_end(log, file->id).size;
        uint64_t due_ms = NEVER;
        if (bytes_max && log_file_bytes(log) >= excluded + bytes_max)
            due_ms = 0;
        else if (age_max_ms)
            due_ms = age_deadline(replica, file, (int64_t)age_max_ms);

        if (now_ms < due_ms)
            return due_ms;
        if (proposals_backlogged(replica->runtime))
            return now_ms + BACKOFF_MS_MAX;
        expire(replica, file);
    }
    return NEVER;
}
