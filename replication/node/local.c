/* The local partitions: their lives, and the schedule on which they are stepped. */
#include <utlist.h>

#include "replication/base/text.h"
#include "replication/node/internal.h"

enum {
    /* Elections that take less than this are not worth an error. */
    LEADERLESS_REPORT_MS = 1000,
};

struct local *local_find(const struct node *node, uint32_t partition)
{
    struct local *local;
    HASH_FIND(hh, node->locals, &partition, sizeof partition, local);
    return local && !local->removed ? local : NULL;
}

struct local *local_of_file(const struct node *node, uint64_t file)
{
    const struct meta_file *meta = metadata_file(node->metadata, file);
    return meta ? local_find(node, meta->partition->id) : NULL;
}

static struct local *create(struct node *node, const struct meta_partition *meta)
{
    struct local *local = memory_zeroed(sizeof *local);
    partition_init(&local->partition, &node->host, meta->id);
    local->producer =
        (struct producer){.partition = &local->partition, .host = &node->producer_host};
    local->node = node;
    local->name = memory_string(meta->name);
    local->deadline_ms = NEVER;
    local->leader_since_ms = node_now(node);
    local->replica_log.expected = meta->created_index <= node->storage.applied &&
                                  leadership_slot(&meta->leadership, node->host.self) >= 0;
    if (node->phase != PHASE_RUNNING)
        local->producer.closed = -ENOTCONN;
    HASH_ADD(hh, node->locals, partition.id, sizeof local->partition.id, local);
    return local;
}

static void tell_of_change(const struct local *local, const struct leadership *now)
{
    const struct leadership *old = &local->partition.leadership;
    bool differs = now->leader_epoch != old->leader_epoch || now->isr != old->isr;
    if (differs && now->leader == local->node->host.self && local->node->host.registered)
        errors_notice(local->node, "%s: leading in epoch %d, with ISR %s", local->name,
                      now->leader_epoch, text_nodes(now->isr).text);
}

void local_sync(struct node *node, const struct meta_partition *meta)
{
    struct local *local = local_find(node, meta->id);
    if (!local)
        local = create(node, meta);

    const struct leadership *old = &local->partition.leadership;
    const struct leadership *now = &meta->leadership;
    bool new_leader = now->leader != old->leader || now->leader_epoch != old->leader_epoch;
    bool changed = now->version != old->version;
    if (new_leader) {
        local->leader_since_ms = node_now(node);
        leader_probe_cancel(local);
    }

    if (now->unclean_epoch != old->unclean_epoch) {
        size_cache_on_recovery(local);
        handles_review(local);
    }
    if (changed)
        local->recovery_due_ms = 0;
    tell_of_change(local, now);
    partition_update(&local->partition, meta);
    if (new_leader)
        producer_lose_leader(&local->producer);
    if (changed)
        producer_clear_outage(&local->producer);
    replica_assignment_review(local);
}

void local_remove(struct local *local)
{
    struct problem problem;
    problem_set(&problem, -ESTALE, "the partition was removed");
    local->removed = true;
    local_wake(local);
    partition_close(&local->partition);
    producer_close(&local->producer, &problem);
    readers_fail(local, &problem);
    replica_log_rest(local);
    repair_forget(local);
    leader_probe_cancel(local);
}

static void set_deadline(struct local *local, uint64_t deadline_ms)
{
    /* Going to the back of the list makes congested partitions take turns. */
    struct node *node = local->node;
    if (local->deadline_ms != NEVER)
        DL_DELETE2(node->timed, local, timed_prev, timed_next);
    if (deadline_ms != NEVER)
        DL_APPEND2(node->timed, local, timed_prev, timed_next);
    local->deadline_ms = deadline_ms;
    node->timed_ms = MIN(node->timed_ms, deadline_ms);
}

void local_free(struct local *local)
{
    struct node *node = local->node;
    while (local->handles)
        handle_release(local->handles);
    readers_free(local);
    repair_forget(local);
    replica_log_close(local);
    leader_probe_cancel(local);
    size_cache_forget_all(local);
    append_watch_forget(local);
    if (local->removed && (local->replica || local->leftover) && !node->closing)
        log_store_remove(node->store, local->name, local->partition.id);

    set_deadline(local, NEVER);
    if (local->awake)
        DL_DELETE2(node->awake, local, awake_prev, awake_next);
    HASH_DELETE(hh, node->locals, local);
    free(local->size_cache.leader);
    buffer_free(&local->size_cache.cursor_ends);
    free(local->name);
    free(local);
}

void local_hold(struct local *local)
{
    local->references++;
}

void local_release(struct local *local)
{
    assert(local->references > 0);
    if (--local->references == 0 && local->removed)
        local_wake(local);
}

void local_wake(struct local *local)
{
    if (!local->awake)
        DL_APPEND2(local->node->awake, local, awake_prev, awake_next);
    local->awake = local->node->again = true;
}

void local_wake_all(struct node *node)
{
    for (struct local *local = node->locals; local; local = local->hh.next)
        local_wake(local);
}

void local_wake_congested(struct node *node)
{
    struct local *local;
    DL_FOREACH2(node->timed, local, timed_next) {
        if (local->congested)
            local_wake(local);
    }
}

static uint64_t report_outage(struct local *local)
{
    const struct leadership *leadership = &local->partition.leadership;
    uint64_t due_ms = local->leader_since_ms + LEADERLESS_REPORT_MS;
    if (leadership->leader || !local->node->host.registered ||
        local->outage_reported_version == leadership->version)
        return NEVER;
    if (node_now(local->node) < due_ms)
        return due_ms;

    struct problem problem;
    producer_explain_outage(&local->producer, -EROFS, &problem);
    errors_report(local, 0, &problem);
    local->outage_reported_version = leadership->version;
    return NEVER;
}

static uint64_t step_protocol(struct local *local)
{
    const struct node *node = local->node;
    partition_serve(&local->partition, node->host.registered && node->phase < PHASE_FLUSHING &&
                                           replica_log_sound(local) && !repair_pending(local));
    local->partition.damaged = local->repair_tasks;
    local->congested = false;
    uint64_t producing = producer_step(&local->producer);
    uint64_t replicating = partition_step(&local->partition);
    uint64_t deadline = MIN(producing, replicating);
    size_cache_step(local);
    append_watch_notice(local);
    return local->congested ? MIN(deadline, node_now(node) + CONGESTION_RECHECK_MS) : deadline;
}

static void step(struct local *local)
{
    static uint64_t (*const parts[])(struct local *) = {
        step_protocol,           delayed_fetches_step, readers_step,          replica_log_step,
        replica_assignment_step, repair_step,          unclean_recovery_step, rotation_step,
        retention_step,          removed_end_step,     report_outage,
    };

    if (local->removed && local->references == 0) {
        local_free(local);
        return;
    }
    uint64_t deadline = NEVER;
    for (size_t i = 0; i < COUNT_OF(parts) && !local->removed; i++) {
        uint64_t due = parts[i](local);
        deadline = MIN(deadline, due);
    }
    set_deadline(local, deadline);
}

static void wake_due(struct node *node, uint64_t now_ms)
{
    node->timed_ms = NEVER;
    struct local *local;
    DL_FOREACH2(node->timed, local, timed_next) {
        if (local->deadline_ms <= now_ms)
            local_wake(local);
        else
            node->timed_ms = MIN(node->timed_ms, local->deadline_ms);
    }
}

uint64_t local_step_all(struct node *node)
{
    uint64_t now_ms = node_now(node);
    if (now_ms >= node->timed_ms)
        wake_due(node, now_ms);

    while (node->awake) {
        struct local *local = node->awake;
        DL_DELETE2(node->awake, local, awake_prev, awake_next);
        local->awake = false;
        step(local);
    }
    return node->timed_ms;
}
