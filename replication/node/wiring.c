#include "replication/node/wiring.h"

#include "replication/client/handles.h"
#include "replication/client/saved_handles.h"
#include "replication/client/size_cache.h"
#include "replication/controller/unclean_recovery.h"
#include "replication/node/dispatch.h"
#include "replication/node/links.h"
#include "replication/node/node.h"
#include "replication/node/status.h"
#include "replication/replica/repair.h"
#include "replication/replica/replica.h"

/* From the runtime and the protocol */

static void deliver(struct runtime *runtime, const struct message *message)
{
    dispatch_message(CONTAINER_OF(runtime, struct node, runtime), runtime->host.self, message);
}

static bool may_send(const struct runtime *runtime, node_id peer, enum message_type type)
{
    return links_may_send(CONTAINER_OF(runtime, const struct node, runtime), peer, type);
}

static void review_space(struct partition_host *host)
{
    disk_space_review(&CONTAINER_OF(host, struct node, runtime.host)->replicas);
}

static void on_damage(struct partition *partition, const struct damage *damage)
{
    repair_begin(local_partition_of(partition)->replica, damage);
}

static void on_committed_cut(struct partition *partition)
{
    replica_on_committed_cut(local_partition_of(partition)->replica);
}

/* From a replica to the client */

static void on_opened(struct local_partition *local)
{
    size_cache_on_open(local->client);
}

static void on_reopening(struct local_partition *local)
{
    size_cache_on_reopening(local->client);
    handles_mark_removed(local->client);
}

static void on_closing(struct local_partition *local)
{
    size_cache_on_close(local->client);
}

static void on_history_lost(struct local_partition *local)
{
    size_cache_invalidate(local->client);
}

static void on_truncated(struct local_partition *local)
{
    handles_mark_truncated(local->client);
}

static void on_dropped(struct local_partition *local)
{
    handles_mark_removed(local->client);

    /* The log that is gone may have shown larger sizes than the leader last reported. */
    size_cache_forget_all(local->client);
}

static bool is_pinned(const struct local_partition *local, uint64_t file)
{
    return saved_handles_keep(local->client, file);
}

static const struct replica_observer replica_observer = {
    .on_opened = on_opened,
    .on_reopening = on_reopening,
    .on_closing = on_closing,
    .on_history_lost = on_history_lost,
    .on_truncated = on_truncated,
    .on_dropped = on_dropped,
    .is_pinned = is_pinned,
};

/* From the client */

static const struct replica_operations replica_operations = {
    .repair_begin = repair_begin,
    .repair_reset_backoff = repair_reset_backoff,
    .repair_worth_waiting = repair_worth_waiting,
    .remove_file = replica_log_remove_file,
    .set_shown_hw = replica_log_set_shown_hw,
};

static void review_members(struct client *client)
{
    members_review_soon(CONTAINER_OF(client, struct node, client));
}

static void cluster_status(const struct client *client, struct cluster_status *status)
{
    status_of_cluster(CONTAINER_OF(client, const struct node, client), status);
}

static struct node_figures figures(const struct client *client)
{
    return status_figures(CONTAINER_OF(client, const struct node, client));
}

static const struct node_operations node_operations = {
    .force_election = unclean_recovery_force,
    .review_members = review_members,
    .cluster_status = cluster_status,
    .figures = figures,
};

/* Building */

static void build_runtime(struct node *node, uint32_t incarnation)
{
    const struct node_options *options = &node->options;
    struct runtime_options runtime_options = {
        .self = options->self,
        .lap = cluster_lap(options->cluster, options->self),
        .client = options->client,
        .incarnation = incarnation,
        .random = options->random,
        .timeout_ms = options->timeout_ms,
        .disk_reserve_bytes = options->disk_reserve_bytes,
        .clock = options->clock,
        .disk = options->disk,
        .workers = options->workers,
        .network = options->network,
        .logger = options->logger,
        .deliver = deliver,
        .may_send = may_send,
    };
    runtime_init(&node->runtime, &runtime_options, options->cluster);
    node->runtime.host.review_space = review_space;
    node->runtime.host.on_damage = on_damage;
    node->runtime.host.on_committed_cut = on_committed_cut;
}

void wiring_build(struct node *node, const struct storage *storage)
{
    forwarding_init(node, links_receiver(node));
    build_runtime(node, storage->identity.incarnation);

    struct replica_manager_options replica_options = {
        .observer = &replica_observer,
        .lost_directory = node->lost_directory,
        .disk_warn_percent = node->options.disk_warn_percent,
        .scrub_ms = node->options.scrub_ms,
        .descriptors_max = members_spare_descriptors(node),
        .segment_entries = node->options.segment_entries,
        .flush_jobs = node->options.flush_jobs,
    };
    replica_manager_init(&node->replicas, &node->runtime, storage, &replica_options);

    struct client_options client_options = {
        .cluster_id = node->replicas.storage.identity.cluster,
        .data_directory = node->replicas.storage.directory,
        .lost_directory = node->lost_directory,
        .ledger = node->options.ledger,
        .spool_bytes = node->options.spool_bytes,
        .mount_id = MAX(node->options.random, 1),
        .lock_holder = {.origin = node->runtime.host.self},
    };
    client_init(&node->client, &node->runtime, &client_options, &replica_operations,
                &node_operations);

    if (node->options.client) {
        node->runtime.polls.mount_id = client_mount_id(&node->client);
        node->client.options.lock_holder =
            (struct lock_holder){node->options.client, node->runtime.polls.mount_id};
    }
    gateway_init(node);
    node->controller =
        (struct controller){.runtime = &node->runtime, .quorum = node->options.quorum};
}
