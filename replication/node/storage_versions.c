#include "replication/node/storage_versions.h"

#include <string.h>

#include "replication/node/node.h"

/* A quiet node saves after each change. A busy one makes SAVE_BURST saves without a pause, and then
 * one in each interval. */
enum { SAVE_INTERVAL_MS = 500, SAVE_BURST = 32 };

struct version_save {
    struct job job;
    struct node *node; /* NULL once that has closed, so the job owns all that it uses. */
    char *data_directory;
    char *node_directory; /* NULL if that is not to be written. */
    struct two_copy_file file;
    struct storage_identity owner;
    struct version_table table;
    int rc;
    int joined_rc;
};

int storage_versions_open(struct node *node, struct problem *problem)
{
    struct storage_versions *versions = &node->versions;
    int rc =
        version_store_open(&versions->file, &node->replicas.storage, &versions->table, problem);
    versions->table.chain.token = MAX(node->options.random, 1);
    versions->shown = versions->table.chain;
    storage_versions_follow_roster(node);
    versions->durable = storage_chain_latest(&versions->shown);

    /* Only the making of that file holds up the loop, and only once in the node's life. */
    struct storage_version least;
    versions->joined = version_store_read_joined(node->options.disk, node->node_directory,
                                                 &node->replicas.storage.identity, &least) == 0;
    return rc;
}

void storage_versions_close(struct node *node)
{
    if (node->versions.save)
        node->versions.save->node = NULL;
}

/* Peers */

struct storage_version storage_versions_own(const struct node *node, node_id peer)
{
    struct storage_version own = node->versions.durable;
    own.witness = nodeset_has(node->versions.witnesses, peer) ? peer : 0;
    return own;
}

struct storage_version storage_versions_known(const struct node *node, node_id peer, enum lane lane)
{
    return version_table_known(&node->versions.table, node->runtime.metadata, peer,
                               &node->runtime.peers[peer].chain[lane]);
}

void storage_versions_learn(struct node *node, node_id peer, const struct storage_version *version)
{
    struct version_table *table = &node->versions.table;
    const struct meta_node *meta = version_table_member(table, node->runtime.metadata, peer);
    if (meta && meta->storage_id && meta->storage_id != version->storage_id)
        return;

    struct storage_version latest = version_table_latest(table, node->runtime.metadata, peer);
    if (storage_version_supersedes(version, &latest)) {
        if (version->storage_id != table->peers[peer].storage_id)
            table->witnessed[peer] = (struct incarnation){0};
        table->peers[peer] = *version;
        table->peers[peer].witness = 0;
        node->versions.unsaved = true;
    }

    struct storage_version witnessed = {table->peers[peer].storage_id, table->witnessed[peer],
                                        table->self};
    if (version->witness == table->self && version->storage_id == witnessed.storage_id &&
        storage_version_supersedes(version, &witnessed)) {
        table->witnessed[peer] = version->incarnation;
        node->versions.unsaved = true;
    }
}

void storage_versions_follow_roster(struct node *node)
{
    struct version_table *table = &node->versions.table;
    for (node_id id = 1; id <= NODES_MAX; id++) {
        roster_advance(&node->runtime.roster, id, table->numbers.laps[id]);
        if (table->numbers.laps[id] == node->runtime.roster.numbers.laps[id])
            continue;
        table->numbers.laps[id] = node->runtime.roster.numbers.laps[id];
        table->peers[id] = (struct storage_version){0};
        table->witnessed[id] = (struct incarnation){0};
        node->versions.unsaved = true;
    }
}

void storage_versions_start(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    /* In the first start after an upgrade, all that the metadata holds is from release 1.0.0. */
    NODESET_FOREACH(id, node->replicas.storage.first_upgrade ? runtime->metadata->members : 0) {
        const struct meta_node *meta = runtime->metadata->nodes[id];
        struct storage_version version = {.storage_id = meta->storage_id,
                                          .incarnation.number = meta->incarnation};
        if (id != runtime->host.self && meta->incarnation)
            storage_versions_learn(node, id, &version);
    }
}

void storage_versions_encode_peers(struct node *node, struct codec *codec)
{
    version_store_code_peers(codec, &node->versions.table.numbers, node->versions.table.peers);
}

void storage_versions_learn_peers(struct node *node, struct codec *codec)
{
    struct storage_version peers[NODES_MAX + 1] = {0};
    struct node_numbers numbers = {0};
    version_store_code_peers(codec, &numbers, peers);
    NODESET_FOREACH(id, codec->failed ? 0 : ~nodeset_of(node->runtime.host.self)) {
        if (numbers.laps[id] == node->versions.table.numbers.laps[id])
            storage_versions_learn(node, id, &peers[id]);
    }
}

/* Saving */

static void warn(struct node *node, const char *directory, const char *name, int rc)
{
    if (node->versions.warned)
        return;
    node->versions.warned = true;
    struct problem problem;
    problem_set(&problem, rc, "cannot write %s/%s: %s", directory, name, strerror(-rc));
    problem_remedy(&problem, "check that disk; meanwhile a copy of this node may pass for it");
    errors_add(&node->runtime, 0, NULL, &problem);
}

void storage_versions_mark_joined(struct node *node)
{
    struct storage_versions *versions = &node->versions;
    if (versions->joined)
        return;
    int rc = version_store_write_joined(node->options.disk, node->node_directory,
                                        &node->replicas.storage.identity, &versions->durable, true);
    versions->joined = rc == 0;
    if (rc < 0)
        warn(node, node->node_directory, JOINED_FILE, rc);
}

static void run_save(struct job *job)
{
    struct version_save *save = CONTAINER_OF(job, struct version_save, job);
    struct storage_version own = storage_chain_latest(&save->table.chain);
    save->rc = version_store_write(&save->file, &save->table);
    if (save->rc == 0 && save->node_directory)
        save->joined_rc = version_store_write_joined(save->file.disk, save->node_directory,
                                                     &save->owner, &own, false);
}

static void end_save(struct node *node, const struct version_save *save)
{
    struct runtime *runtime = &node->runtime;
    struct storage_versions *versions = &node->versions;
    assert(versions->save == save);
    versions->save = NULL;
    versions->file.stale_copy = save->file.stale_copy;
    runtime->again = true;
    if (save->rc < 0) {
        warn(node, versions->file.directory, versions->file.name, save->rc);
        versions->unsaved = true;
        versions->paced_ms = runtime_now(runtime) + (uint64_t)(SAVE_BURST + 1) * SAVE_INTERVAL_MS;
        return;
    }

    struct storage_version own = storage_chain_latest(&save->table.chain);
    if (storage_version_supersedes(&own, &versions->durable)) {
        versions->durable = own;
        versions->witnesses = save->table.chain.witnesses[save->table.chain.count - 1];
        peers_send_heartbeats(runtime);
    }
    if (save->joined_rc < 0) {
        warn(node, node->node_directory, JOINED_FILE, save->joined_rc);
        versions->joined = false;
    }
    if (runtime->host.registered && !runtime->failure.code)
        storage_versions_mark_joined(node);
}

static void on_saved(struct job *job)
{
    struct version_save *save = CONTAINER_OF(job, struct version_save, job);
    if (save->node)
        end_save(save->node, save);
    free(save->data_directory);
    free(save->node_directory);
    free(save);
}

static void begin_save(struct node *node, bool advanced)
{
    struct storage_versions *versions = &node->versions;
    versions->unsaved = false;
    assert(!versions->save);
    versions->table.revision++;

    struct version_save *save = memory_zeroed(sizeof *save);
    save->job = (struct job){.run = run_save, .done = on_saved};
    save->node = node;
    save->data_directory = memory_string(node->replicas.storage.directory);
    if (advanced && versions->joined)
        save->node_directory = memory_string(node->node_directory);
    save->file = versions->file;
    save->file.directory = save->data_directory;
    save->owner = node->replicas.storage.identity;
    save->table = versions->table;
    versions->save = save;
    node->options.workers->submit(node->options.workers, &save->job);
}

/* A number that rises with everything that a copy would lack: records, metadata, and the fact of
 * having stopped. It also rises with each new witness, and when a second copy of this node is seen,
 * which turns that copy into an old one. */
static uint64_t progress(const struct node *node)
{
    const struct runtime *runtime = &node->runtime;
    return runtime->host.stored_bytes + runtime->metadata->index +
           (runtime->phase > PHASE_RUNNING) + node->versions.rival_count +
           nodeset_count(node->identity_check.answered);
}

uint64_t storage_versions_step(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    struct storage_versions *versions = &node->versions;
    bool advancing = runtime->host.registered && versions->progress != progress(node);
    if (versions->save || !(advancing || versions->unsaved))
        return NEVER;

    uint64_t now_ms = runtime_now(runtime);
    uint64_t burst_ms = (uint64_t)SAVE_BURST * SAVE_INTERVAL_MS;
    bool last_chance = advancing && runtime->phase > PHASE_RUNNING;
    if (versions->paced_ms > now_ms + burst_ms && !last_chance)
        return versions->paced_ms - burst_ms;
    versions->paced_ms = MAX(versions->paced_ms, now_ms) + SAVE_INTERVAL_MS;

    if (advancing) {
        versions->progress = progress(node);
        storage_chain_advance(&versions->table.chain, runtime->host.incarnation,
                              node->identity_check.answered);
    }
    struct storage_version own = storage_chain_latest(&versions->table.chain);
    begin_save(node, storage_version_supersedes(&own, &versions->durable));
    return NEVER;
}
