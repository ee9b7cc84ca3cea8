#include "replication/runtime/runtime.h"

static void host_send(struct partition_host *host, node_id peer, struct message *message)
{
    outbox_send(runtime_of(host), peer, message);
}

static void host_send_now(struct partition_host *host)
{
    outbox_send_now(runtime_of(host));
}

static bool host_congested(struct partition *partition, node_id peer, enum traffic traffic,
                           size_t size)
{
    return outbox_congested(runtime_of(partition->host), peer, partition->id, traffic, size);
}

static void host_count_waiting(struct partition_host *host, node_id peer, ssize_t bytes)
{
    if (client_links_is_peer(peer))
        client_links_count_waiting(runtime_of(host), peer, bytes);
}

static void host_wake(struct partition *partition)
{
    local_partition_wake(local_partition_of(partition));
}

static bool host_in_touch(struct partition_host *host)
{
    return peers_in_touch(runtime_of(host));
}

static void host_propose(struct partition_host *host, const struct command *command,
                         struct call *call)
{
    proposals_submit(runtime_of(host), command, call);
}

static void host_report(struct partition *partition, uint64_t file, const struct problem *problem)
{
    errors_report(local_partition_of(partition), file, problem);
}

void runtime_init(struct runtime *runtime, const struct runtime_options *options,
                  const struct cluster *cluster)
{
    *runtime = (struct runtime){
        .options = *options, .client = options->client, .metadata = metadata_new(cluster)};
    cluster_roster(cluster, &runtime->roster);

    /* Each run starts these at another value, so that a reply or an outcome that was meant for an
     * earlier run matches nothing in this one. */
    runtime->last_rpc_id = (uint64_t)options->incarnation << 40;
    runtime->proposals.last_serial = options->random >> 16;

    runtime->host = (struct partition_host){
        .self = options->self,
        .incarnation = options->incarnation,
        .clock = options->clock,
        .cluster_clock = {.own = options->clock},
        .metadata = runtime->metadata,
        .linked = nodeset_of(options->self),
        .send = host_send,
        .send_now = host_send_now,
        .congested = host_congested,
        .count_waiting = host_count_waiting,
        .wake = host_wake,
        .in_touch = host_in_touch,
        .propose = host_propose,
        .report = host_report,
    };
    outbox_init(runtime);
}

void runtime_end_calls(struct runtime *runtime)
{
    assert(runtime->closing);

    /* Each step ends all the calls of its kind, but their callbacks may start others. */
    do {
        proposals_step(runtime);
        rpcs_end(runtime);
    } while (waits_end(runtime) || runtime->proposals.count);
}

void runtime_free(struct runtime *runtime)
{
    assert(!runtime->partitions);
    tunnels_end(runtime);
    timers_free(&runtime->timers);
    outbox_free(runtime);
    client_links_free(runtime);
    for (node_id id = 1; id <= NODES_MAX; id++)
        peer_inbox_clear(&runtime->peers[id].inbox);
    errors_free(&runtime->errors);
    metadata_free(runtime->metadata);
}
