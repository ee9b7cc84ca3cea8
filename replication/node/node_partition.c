#include "replication/node/node_partition.h"

#include "replication/base/text.h"
#include "replication/client/client_partition.h"
#include "replication/controller/unclean_recovery.h"
#include "replication/metadata/apply.h"
#include "replication/node/node.h"
#include "replication/replica/delayed_fetch.h"
#include "replication/replica/delayed_watch.h"
#include "replication/replica/removed_file_end.h"
#include "replication/replica/repair.h"
#include "replication/replica/replica.h"
#include "replication/replica/replica_assignment.h"

struct node_partition {
    struct local_partition local;
    struct client_partition client;
    struct replica replica;
    struct recovery_schedule recovery;
};

static struct node_partition *node_partition_of(struct local_partition *local)
{
    return CONTAINER_OF(local, struct node_partition, local);
}

static struct local_partition *create(struct node *node, const struct meta_partition *meta)
{
    struct node_partition *parts = memory_zeroed(sizeof *parts);
    local_partition_init(&parts->local, &node->runtime, meta);
    client_partition_init(&parts->client, &node->client, &parts->local);
    replica_init(&parts->replica, &node->replicas, &parts->local, meta);
    parts->recovery.controller = &node->controller;
    return &parts->local;
}

static void destroy(struct local_partition *local)
{
    client_partition_close(local->client);
    replica_free(local->replica);
    client_partition_free(local->client);
    local_partition_free(local);
    free(node_partition_of(local));
}

/* Events */

static void log_leadership(const struct local_partition *local, const struct leadership *now)
{
    struct runtime *runtime = local->runtime;
    const struct leadership *old = &local->partition.leadership;
    bool differs = now->leader_epoch != old->leader_epoch || now->isr != old->isr;
    if (differs && now->leader && now->leader == runtime->host.self && runtime->host.registered)
        errors_notice(runtime, "%s: leading in epoch %d, with ISR %s", local->name,
                      now->leader_epoch,
                      metadata_nodes_text(local->runtime->metadata, now->isr).text);
}

void node_partition_sync(struct node *node, const struct meta_partition *meta)
{
    assert(node->runtime.replicas_open);
    struct local_partition *local = local_partition_find(&node->runtime, meta->id);
    if (!local)
        local = create(node, meta);

    struct leadership old = local->partition.leadership;
    const struct leadership *now = &meta->leadership;
    if (now->leader != old.leader || now->leader_epoch != old.leader_epoch) {
        local->leader_since_ms = runtime_now(&node->runtime);
        rpcs_on_leader(local);
    }
    if (now->partition_epoch != old.partition_epoch)
        node_partition_of(local)->recovery.due_ms = 0;

    client_partition_before_update(local->client, now);
    log_leadership(local, now);
    partition_update(&local->partition, meta);
    client_partition_after_update(local->client, &old);
    replica_assignment_review(local->replica);
}

static void fail(struct local_partition *local, const struct problem *problem)
{
    partition_close(&local->partition);
    client_partition_fail(local->client, problem);
}

void node_partition_remove(struct local_partition *local)
{
    struct problem problem;
    assert(!local->removed);
    problem_set(&problem, -ESTALE, "the partition was removed");
    local->removed = true;
    local_partition_wake(local);
    rpcs_on_leader(local);
    fail(local, &problem);
    replica_on_removed(local->replica);
    leader_probe_cancel(local->client);
}

void node_partition_remove_file(struct local_partition *local, const struct removed_file *file)
{
    purgatory_wake_key(&local->partition, file->id);
    purgatory_wake_key(&local->partition, file->chain);
    client_partition_on_file_removed(local->client, file);
    replica_log_remove_file(local->replica, file->id);
    local_partition_wake(local);
}

void node_partitions_on_link(struct node *node, node_id peer, bool up)
{
    for (struct local_partition *local = node->runtime.partitions; local; local = local->hh.next) {
        partition_on_link(&local->partition, peer);
        client_partition_on_link(local->client, peer, up);
        delayed_fetches_forget(local->replica, peer);
    }
}

void node_partitions_forget_client(struct node *node, node_id peer)
{
    for (struct local_partition *local = node->runtime.partitions; local; local = local->hh.next) {
        partition_on_link(&local->partition, peer);
        delayed_fetches_forget(local->replica, peer);
        delayed_watches_forget(local->replica, peer);
    }
}

/* Stepping */

/* The producer goes first, so that a leader on this node commits its batches in the same step. */
static uint64_t step_protocol(struct local_partition *local)
{
    replica_review_serving(local->replica);
    uint64_t deadline = producer_step(&local->client->producer);
    deadline = earlier_deadline(deadline, partition_step(&local->partition));
    purgatory_review(&local->partition);
    size_cache_step(local->client);
    delayed_watches_step(local->replica);
    append_watch_notice(local->client);
    return deadline;
}

static uint64_t step_parts(struct node_partition *parts)
{
    uint64_t deadline = step_protocol(&parts->local);
    delayed_fetches_step(&parts->replica);
    deadline = earlier_deadline(deadline, readers_step(&parts->client));
    deadline = earlier_deadline(deadline, replica_log_step(&parts->replica));
    deadline = earlier_deadline(deadline, replica_assignment_step(&parts->replica));
    deadline = earlier_deadline(deadline, repair_step(&parts->replica));
    deadline = earlier_deadline(deadline, unclean_recovery_step(&parts->local, &parts->recovery));
    deadline = earlier_deadline(deadline, rotation_step(&parts->replica));
    deadline = earlier_deadline(deadline, retention_step(&parts->replica));
    deadline = earlier_deadline(deadline, removed_file_end_step(&parts->replica));
    deadline = earlier_deadline(deadline, self_repair_review(&parts->replica));
    return earlier_deadline(deadline, client_partition_report_outage(&parts->client));
}

static void step(struct local_partition *local)
{
    if (!local->removed)
        local_partition_set_deadline(local, step_parts(node_partition_of(local)));
    else if (local->references > 0)
        local_partition_set_deadline(local, NEVER);
    else
        destroy(local);
}

void node_partitions_step(struct node *node)
{
    local_partitions_step(&node->runtime, step);
}

/* Closing */

void node_partitions_fail(struct node *node)
{
    struct problem problem;
    errors_explain_stop(&problem);
    for (struct local_partition *local = node->runtime.partitions; local; local = local->hh.next)
        fail(local, &problem);
}

void node_partitions_free(struct node *node)
{
    struct local_partition *next;
    for (struct local_partition *local = node->runtime.partitions; local; local = next) {
        next = local->hh.next;
        destroy(local);
    }
}
