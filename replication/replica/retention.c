/* Removes a partition's oldest rotated file for as long as that is too old, or the partition large
 * enough without it. Only the leader does, since only it knows the live files' sizes. */
#include "replication/node/internal.h"

static void on_end(struct call *call, int rc)
{
    (void)rc; /* A refusal means that the metadata has changed, so the next step looks afresh. */
    struct local *local = CONTAINER_OF(call, struct local, retention.call);
    local->retention.busy = false;
    local_wake(local);
    local_release(local);
}

static void expire(struct local *local, const struct meta_file *file)
{
    struct command command = {
        .type = COMMAND_EXPIRE_FILE,
        .partition = local->partition.id,
        .version = local->partition.leadership.version,
        .file = file->id,
    };
    local->retention.busy = true;
    local->retention.call = (struct call){.done = on_end};
    local_hold(local);
    proposals_submit(local->node, &command, &local->retention.call);
}

/* Whether at least `bytes` remain without this file. Those above HW may yet be cut. */
static bool is_surplus(struct log *log, const struct meta_file *file, uint64_t bytes)
{
    uint64_t going = log_file_end(log, file->id).size + log_uncommitted_bytes(log);
    return log_file_bytes(log) >= going + bytes;
}

/* A file that is dated in the future is no younger than the next that is not. Without such a one,
 * its age counts from now. Nothing is stored, because the present clocks may be the wrong ones. */
static void bound_age(struct local *local, const struct meta_file *file)
{
    const struct cluster_clock *clock = &local->node->host.cluster_clock;
    while (file->newer && cluster_clock_is_future(clock, file->rotation.closed_ms))
        file = file->newer;
    int64_t age_ms = MAX(cluster_clock_ms(clock) - file->rotation.closed_ms, 0);
    local->retention.bound_index = file->rotation.index;
    local->retention.bound_ms = (int64_t)node_now(local->node) - age_ms;
}

/* When the file reaches that age, on the monotonic clock. */
static uint64_t age_deadline(struct local *local, const struct meta_file *file, int64_t age_ms)
{
    const struct cluster_clock *clock = &local->node->host.cluster_clock;
    if (!cluster_clock_informed(clock))
        return node_now(local->node) + OUTAGE_TIMEOUT_MS;
    if (!cluster_clock_is_future(clock, file->rotation.closed_ms))
        return partition_deadline(&local->partition, file->rotation.closed_ms + age_ms);

    if (file->rotation.index > local->retention.bound_index)
        bound_age(local, file);
    return (uint64_t)MAX(local->retention.bound_ms + age_ms, 0);
}

uint64_t retention_step(struct local *local)
{
    const struct partition *partition = &local->partition;
    uint64_t bytes_max = partition_setting(partition, SETTING_RETENTION_BYTES);
    uint64_t age_max_ms = partition_setting(partition, SETTING_RETENTION_MS);
    if ((!bytes_max && !age_max_ms) || !partition->leader || local->retention.busy)
        return NEVER;
    const struct meta_file *oldest =
        metadata_partition(local->node->metadata, partition->id)->rotated;
    if (!oldest)
        return NEVER;

    uint64_t due_ms = NEVER;
    if (bytes_max && is_surplus(partition->log, oldest, bytes_max))
        due_ms = 0;
    else if (age_max_ms)
        due_ms = age_deadline(local, oldest, (int64_t)age_max_ms);

    uint64_t now_ms = node_now(local->node);
    if (now_ms < due_ms)
        return due_ms;
    if (proposals_crowded(local->node))
        return now_ms + BACKOFF_MS_MAX;
    expire(local, oldest);
    return NEVER;
}

void retention_review(struct node *node, uint32_t partition, uint32_t given)
{
    const struct meta_partition *meta = metadata_partition(node->metadata, partition);
    const struct partition_settings *settings = meta ? &meta->settings : &node->metadata->defaults;
    struct problem problem;
    if ((meta || !partition) && settings_review(settings, given, &problem) < 0)
        node_report(node, partition, NULL, &problem);
}
