#include "replication/client/client_partition.h"

#include "replication/client/producer_ledger.h"
#include "replication/metadata/apply.h"

/* Elections that take less than this are not worth an error. */
enum { LEADERLESS_REPORT_MS = 1000 };

void client_partition_init(struct client_partition *partition, struct client *client,
                           struct local_partition *local)
{
    *partition = (struct client_partition){
        .client = client,
        .runtime = client->runtime,
        .local = local,
        .protocol = &local->partition,
        .producer = {.partition = &local->partition, .shared = &client->producer_shared},
    };
    if (client->runtime->phase != PHASE_RUNNING)
        partition->producer.closed = -ENOTCONN;
    local->client = partition;

    /* A sequence must never be used again. But a client may lose a partition and be given it back,
     * and a mount may be resumed with metadata that lacks one. No mount outlives a boot, and none
     * sends a million batches a second. */
    if (client->runtime->client || client_mount_id(client) != client->options.mount_id)
        partition->producer.last_sequence =
            MIN(runtime_now(client->runtime) << 10, SEQUENCE_MAX / 2);
}

void client_partition_close(struct client_partition *partition)
{
    while (partition->handles)
        handle_release(partition->handles);
    readers_free(partition);
}

void client_partition_free(struct client_partition *partition)
{
    leader_probe_cancel(partition);
    producer_ledger_remove(&partition->producer);
    size_cache_forget_all(partition);
    append_watch_forget(partition);
    status_reply_free(&partition->status);
}

static bool same_leader(const struct leadership *left, const struct leadership *right)
{
    return left->leader == right->leader && left->leader_epoch == right->leader_epoch;
}

void client_partition_before_update(struct client_partition *partition,
                                    const struct leadership *next)
{
    const struct leadership *old = &partition->protocol->leadership;
    if (!same_leader(old, next))
        leader_probe_cancel(partition);
    if (next->unclean_epoch != old->unclean_epoch) {
        size_cache_on_unclean_election(partition);
        handles_mark_truncated(partition);
    }
}

void client_partition_after_update(struct client_partition *partition, const struct leadership *old)
{
    const struct leadership *now = &partition->protocol->leadership;
    if (!same_leader(old, now)) {
        producer_lose_leader(&partition->producer);
        spool_wake(partition->client, partition->protocol->id);
    }
    if (now->partition_epoch != old->partition_epoch)
        producer_clear_outage(&partition->producer);
}

void client_partition_on_link(struct client_partition *partition, node_id peer, bool up)
{
    append_watch_on_link(partition, peer);
    if (partition->protocol->leadership.leader != peer)
        return;
    producer_lose_leader(&partition->producer);
    spool_wake(partition->client, partition->protocol->id);
    if (nodeset_has(partition->runtime->host.linked, peer))
        producer_clear_outage(&partition->producer);
    if (up)
        leader_probe_cancel(partition);
}

void client_partition_on_file_removed(struct client_partition *partition,
                                      const struct removed_file *file)
{
    producer_retry_quota(&partition->producer);
    readers_on_file_removed(partition, file);
    handles_leave_file(partition, file->id);
    if (!handles_pin(partition, file->id))
        size_cache_forget_file(partition, file->id);
}

void client_partition_fail(struct client_partition *partition, const struct problem *problem)
{
    producer_close(&partition->producer, problem);
    spool_wake(partition->client, partition->protocol->id);
    readers_fail(partition, problem);
}

uint64_t client_partition_report_outage(struct client_partition *partition)
{
    const struct leadership *leadership = &partition->protocol->leadership;
    uint64_t due_ms = partition->local->leader_since_ms + LEADERLESS_REPORT_MS;
    if (leadership->leader || !partition->runtime->host.registered ||
        partition->outage_reported_epoch == leadership->partition_epoch)
        return NEVER;
    if (runtime_now(partition->runtime) < due_ms)
        return due_ms;

    struct problem problem;
    producer_explain_outage(&partition->producer, -EROFS, &problem);
    errors_report(partition->local, 0, &problem);
    partition->outage_reported_epoch = leadership->partition_epoch;
    return NEVER;
}
