/* A node's life: opening, starting, stepping and closing. */
#include <stdio.h>

#include "replication/client/lost_found.h"
#include "replication/node/internal.h"

int node_open(const struct node_options *options, struct node **out, struct problem *problem)
{
    struct storage_identity claim = {.node = options->self, .storage_id = MAX(options->random, 1)};
    snprintf(claim.cluster, sizeof claim.cluster, "%s", options->cluster->id);
    snprintf(claim.boot_id, sizeof claim.boot_id, "%s", options->boot_id);
    if (identity_check_check_directory(options, &claim, problem) < 0)
        return problem->code;
    struct storage storage;
    int rc = storage_open(&storage, options->disk, options->data_directory, &claim, problem);
    if (rc < 0) {
        storage_close(&storage);
        return rc;
    }

    struct node *node = memory_zeroed(sizeof *node);
    node->options = *options;
    node->storage = storage;
    node->founder_count = options->cluster->node_count;
    node->founded_ns = options->cluster->founded_ns;
    node->cluster_home = memory_string(options->cluster->home);
    node->node_directory = memory_string(options->node_directory);
    node->lost_directory = memory_string(options->lost_directory);
    node->mount_point = options->mount_point ? memory_string(options->mount_point) : NULL;
    node->metadata = metadata_new(options->cluster);
    cluster_roster(options->cluster, &node->members.roster);
    node->timed_ms = node->promised_ms = NEVER;
    node->store = log_store_new(&(struct log_store_options){
        .disk = options->disk,
        .workers = options->workers,
        .directory = storage.partitions_directory,
        .lost_directory = node->lost_directory,
        .descriptors_max = members_spare_descriptors(node),
        .segment_entries = options->segment_entries,
    });

    /* Neither a reply nor an outcome that was meant for an earlier run can match one of ours. */
    node->last_rpc_id = (uint64_t)storage.identity.incarnation << 40;
    node->proposals.last_serial = options->random >> 16;
    links_init(node);
    node->lost_found = lost_found_open(node);
    rc = versions_open(node, problem);
    if (rc < 0)
        node_close(node);
    else
        *out = node;
    return rc;
}

void node_quorum_options(const struct node *node, struct quorum_options *options)
{
    options->disk = node->options.disk;
    options->directory = node->storage.quorum_directory;
    options->self = node->host.self;
    options->node_count = node->founder_count;
    options->create = !node->storage.identity.has_quorum_store;
    options->applied = node->storage.applied;
    options->seed = (uint32_t)node->options.random + node->host.self;
}

const struct storage_chain *node_storage_chain(const struct node *node)
{
    return &node->versions.shown;
}

int node_start(struct node *node, struct problem *problem)
{
    assert(node->phase == PHASE_OPEN);
    if (node->failure.code) {
        *problem = node->failure;
        return problem->code;
    }
    if (!node->storage.identity.has_quorum_store) {
        node->storage.identity.has_quorum_store = true;
        if (storage_save(&node->storage, problem) < 0)
            return problem->code;
    }

    node->phase = PHASE_RUNNING;
    lost_found_recall(node->lost_found);
    node->options.network->set_roster(node->options.network, &node->members.roster);
    int rc = metadata_listener_attach(node, problem);
    peers_start(node);
    versions_start(node);
    identity_check_start(node);
    return rc;
}

void node_fail(struct node *node, const struct problem *problem)
{
    if (!node->failure.code)
        node->failure = *problem;
}

const struct problem *node_failure(const struct node *node)
{
    return node->failure.code ? &node->failure : NULL;
}

bool node_stopped(const struct node *node)
{
    return node->phase == PHASE_STOPPED || node->failure.code;
}

node_id node_self(const struct node *node)
{
    return node->host.self;
}

node_id node_controller(const struct node *node)
{
    return node->controller;
}

const struct metadata *node_metadata(const struct node *node)
{
    return node->metadata;
}

uint64_t node_step(struct node *node)
{
    static uint64_t (*const modules[])(struct node *) = {
        pause_step,          identity_check_step, local_step_all, space_step,    drain_step,
        peers_step,          locks_step,          proposals_step, rpcs_step,     waits_step,
        append_watches_step, notifier_step,       members_step,   versions_step, shutdown_step,
    };

    uint64_t now_ms = node_now(node);
    if (node->promised_ms != NEVER && now_ms > node->promised_ms + PAUSE_MS_MIN)
        peers_excuse(node, now_ms - node->promised_ms);

    uint64_t deadline = NEVER;
    for (node->again = true; node->again && !node_stopped(node);) {
        node->again = false;
        links_step(node);
        deadline = NEVER;
        for (size_t i = 0; i < COUNT_OF(modules); i++) {
            uint64_t due = modules[i](node);
            deadline = MIN(deadline, due);
        }
    }
    if (node->failure.code)
        shutdown_end_writers(node);
    node->promised_ms = MAX(deadline, now_ms);
    return node->promised_ms;
}

static void end_calls(struct node *node)
{
    struct problem problem;
    errors_explain_stop(&problem);
    for (struct local *local = node->locals; local; local = local->hh.next) {
        partition_close(&local->partition);
        producer_close(&local->producer, &problem);
        readers_fail(local, &problem);
    }
    locks_end_calls(node);

    notifier_step(node);

    /* Each of these ends all that it holds, and what that starts in the others. */
    while (node->proposals.count || node->rpcs || node->waits) {
        proposals_step(node);
        rpcs_step(node);
        waits_step(node);
    }
}

void node_close(struct node *node)
{
    node->closing = true;
    end_calls(node);
    consumers_free(node);
    locks_free(node);
    while (node->locals)
        local_free(node->locals);

    lost_found_close(node->lost_found);
    space_close(&node->space);
    notifier_free(&node->notifier);
    log_store_free(node->store);
    links_close(node);
    errors_free(&node->errors);
    metadata_free(node->metadata);
    sizes_close(&node->sizes);
    versions_close(node);
    storage_close(&node->storage);
    free(node->cluster_home);
    free(node->node_directory);
    free(node->lost_directory);
    free(node->mount_point);
    free(node);
}

void node_interrupt(struct call *call)
{
    if (call->interrupt)
        call->interrupt(call);
}
