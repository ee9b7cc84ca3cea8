/* A node's life: opening, starting, stepping and closing. */
#include "replication/node/node.h"

#include <stdio.h>

#include "replication/client/lost_found.h"
#include "replication/node/heartbeats.h"
#include "replication/node/links.h"
#include "replication/node/metadata_listener.h"
#include "replication/node/node_partition.h"
#include "replication/node/registration.h"
#include "replication/node/wiring.h"

int node_open(const struct node_options *options, struct node **out, struct problem *problem)
{
    struct storage_identity expected = {.node = options->self,
                                        .lap = cluster_lap(options->cluster, options->self),
                                        .storage_id = MAX(options->random, 1)};
    snprintf(expected.cluster, sizeof expected.cluster, "%s", options->cluster->id);
    snprintf(expected.boot_id, sizeof expected.boot_id, "%s", options->boot_id);
    if (!options->client && identity_check_data_directory(options, &expected, problem) < 0)
        return problem->code;
    struct storage storage;
    int rc = storage_open(&storage, options->disk, options->data_directory, &expected, problem);
    if (rc < 0) {
        storage_close(&storage);
        return rc;
    }

    struct node *node = memory_zeroed(sizeof *node);
    node->options = *options;
    node->founder_count = options->cluster->node_count;
    node->founded_ns = options->cluster->founded_ns;
    node->cluster_home = memory_string(options->cluster->home);
    node->node_directory = memory_string(options->node_directory);
    node->lost_directory = memory_string(options->lost_directory);
    node->mount_point = options->mount_point ? memory_string(options->mount_point) : NULL;
    node->next_step_ms = NEVER;
    wiring_build(node, &storage);
    if (options->client) {
        home_open(node);
        *out = node;
        return 0;
    }
    rc = storage_versions_open(node, problem);
    if (rc == 0)
        rc = replica_manager_open_ring(&node->replicas, options->ring_bytes, problem);
    if (rc < 0)
        node_close(node);
    else
        *out = node;
    return rc;
}

void node_quorum_options(const struct node *node, struct quorum_options *options)
{
    options->disk = node->options.disk;
    options->directory = node->replicas.storage.quorum_directory;
    options->self = node->runtime.host.self;
    options->node_count = node->founder_count;
    options->create = !node->replicas.storage.identity.has_quorum_store;
    options->applied = node->replicas.storage.applied;
    options->lap = node->runtime.options.lap;
    options->newcomer = options->lap && !options->applied;
    options->seed = (uint32_t)node->options.random + node->runtime.host.self;
}

const struct storage_chain *node_storage_chain(const struct node *node)
{
    return &node->versions.shown;
}

int node_start(struct node *node, struct problem *problem)
{
    struct runtime *runtime = &node->runtime;
    assert(runtime->phase == PHASE_OPEN);
    if (runtime->failure.code) {
        *problem = runtime->failure;
        return problem->code;
    }
    if (!runtime->client && !node->replicas.storage.identity.has_quorum_store) {
        node->replicas.storage.identity.has_quorum_store = true;
        if (storage_save(&node->replicas.storage, problem) < 0)
            return problem->code;
    }

    runtime->phase = PHASE_RUNNING;
    lost_found_report_earlier(node->client.lost_found);
    node->options.network->set_roster(node->options.network, &runtime->roster);
    int rc = metadata_listener_open_replicas(node, problem);
    peers_start(runtime);
    if (!runtime->client) {
        storage_versions_start(node);
        identity_check_start(node);
    }
    if (rc < 0 || !runtime->shut_out)
        return rc;
    members_stop_removed(node);
    *problem = runtime->failure;
    return problem->code;
}

const struct problem *node_failure(const struct node *node)
{
    return node->runtime.failure.code ? &node->runtime.failure : NULL;
}

bool node_stopped(const struct node *node)
{
    return runtime_stopped(&node->runtime);
}

const struct metadata *node_metadata(const struct node *node)
{
    return node->runtime.metadata;
}

struct client *node_client(struct node *node)
{
    return &node->client;
}

void node_report(struct node *node, uint32_t partition, const char *name,
                 const struct problem *problem)
{
    errors_add(&node->runtime, partition, name, problem);
}

static uint64_t step_pause(struct node *node)
{
    bool caught_up;
    uint64_t deadline = pause_step(&node->runtime, &caught_up);
    if (caught_up)
        client_on_pause_end(&node->client);
    return deadline;
}

static uint64_t step_identity_check(struct node *node)
{
    if (node->identity_check.passed)
        return NEVER;
    uint64_t deadline = identity_check_step(node);
    if (node->identity_check.passed)
        links_on_identity_checked(node);
    return deadline;
}

/* A client's session stands in for all this. */
static uint64_t step_membership(struct node *node)
{
    uint64_t deadline = step_pause(node);
    deadline = earlier_deadline(deadline, step_identity_check(node));
    registration_step(node);
    committed_points_step(node);
    return earlier_deadline(deadline, gateway_step(node));
}

/* Lets each module act once, and returns the earliest of their deadlines. */
static uint64_t step_modules(struct node *node)
{
    bool member = !node->runtime.client;
    outbox_deliver(&node->runtime);
    links_step(node);
    uint64_t deadline = member ? step_membership(node) : home_step(node);
    timers_run(&node->runtime.timers, runtime_now(&node->runtime));
    node_partitions_step(node);
    deadline = earlier_deadline(deadline, disk_space_step(&node->replicas));
    if (member) {
        deadline = earlier_deadline(deadline, drain_step(&node->controller));
        deadline = earlier_deadline(deadline, self_repair_step(&node->replicas));
        deadline = earlier_deadline(deadline, periodic_scrub_step(&node->replicas));
        deadline = earlier_deadline(deadline, heartbeats_step(node));
    }
    deadline = earlier_deadline(deadline, locks_step(&node->client));
    deadline = earlier_deadline(deadline, proposals_step(&node->runtime));
    waits_step(&node->runtime);
    deadline = earlier_deadline(deadline, append_watches_step(&node->client));
    deadline = earlier_deadline(deadline, notifier_step(&node->client));
    if (member) {
        deadline = earlier_deadline(deadline, members_step(node));
        deadline = earlier_deadline(deadline, storage_versions_step(node));
    }
    deadline = earlier_deadline(deadline, shutdown_step(node));
    deadline = earlier_deadline(deadline, outbox_step(&node->runtime));
    deadline = earlier_deadline(deadline, forwarding_step(node));
    return earlier_deadline(deadline, timers_next_ms(&node->runtime.timers));
}

uint64_t node_step(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    uint64_t now_ms = runtime_now(runtime);
    if (node->next_step_ms != NEVER && now_ms > node->next_step_ms + PAUSE_MS_MIN)
        peers_discount_pause(runtime, now_ms - node->next_step_ms);

    uint64_t deadline = NEVER;
    for (runtime->again = true; runtime->again && !runtime_stopped(runtime);) {
        runtime->again = false;
        deadline = step_modules(node);
    }
    log_store_step(node->replicas.store);
    if (runtime->failure.code)
        client_end_writers(&node->client);
    ledger_step(node->options.ledger, now_ms);
    node->next_step_ms = MAX(deadline, now_ms);
    return node->next_step_ms;
}

void node_close(struct node *node)
{
    node->runtime.closing = true;
    ledger_freeze(node->options.ledger);
    node_partitions_fail(node);
    client_close(&node->client);
    node_partitions_free(node);

    client_free(&node->client);
    storage_versions_close(node);
    identity_check_close(&node->identity_check);
    home_close(node);
    gateway_free(&node->gateway);
    leases_free(&node->controller.leases);
    committed_points_free(&node->committed_points);
    replica_manager_free(&node->replicas);
    runtime_free(&node->runtime);
    free(node->cluster_home);
    free(node->node_directory);
    free(node->lost_directory);
    free(node->mount_point);
    free(node);
}
