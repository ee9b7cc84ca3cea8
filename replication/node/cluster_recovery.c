#include "replication/node/cluster_recovery.h"

#include <stdio.h>
#include <string.h>

#include "replication/metadata/command.h"
#include "replication/node/metadata_replay.h"

static void on_quorum_event(void *context, const struct quorum_event *event)
{
    struct cluster_recovery *recovery = context;
    if (!recovery->fault)
        recovery->fault = metadata_replay_event(&recovery->metadata, event);
}

static int read_versions(struct cluster_recovery *recovery, struct problem *problem)
{
    const struct storage *storage = &recovery->storage;
    if (version_store_read(storage, &recovery->versions, problem) < 0)
        return problem->code;

    /* One that is missing or unreadable gives an empty version, which any chain contains. */
    struct storage_version joined;
    version_store_read_joined(storage->disk, recovery->node_directory, &storage->identity, &joined);
    recovery->outdated = !storage_chain_contains(&recovery->versions.chain, &joined);
    return 0;
}

/* From now on the backup is the real storage. */
static int accept_backup(const struct cluster_recovery *recovery, struct problem *problem)
{
    struct storage_version version = storage_chain_latest(&recovery->versions.chain);
    int rc = version_store_write_joined(recovery->storage.disk, recovery->node_directory,
                                        &recovery->storage.identity, &version, true);
    if (rc == 0)
        return 0;
    problem_set(problem, rc, "cannot write %s/" JOINED_FILE ": %s", recovery->node_directory,
                strerror(-rc));
    return problem_remedy(problem, "check its permissions and its disk, and run this again");
}

int cluster_recovery_open(struct cluster_recovery *recovery, struct disk *disk,
                          const char *node_directory, const char *directory,
                          const struct cluster *cluster, node_id self, struct problem *problem)
{
    *recovery = (struct cluster_recovery){.node_directory = node_directory,
                                          .store.log_file.fd = -1,
                                          .metadata = metadata_new(cluster)};
    struct storage_identity expected = {.node = self, .lap = cluster_lap(cluster, self)};
    snprintf(expected.cluster, sizeof expected.cluster, "%s", cluster->id);
    int rc = storage_inspect(&recovery->storage, disk, directory, &expected, problem);
    if (rc == 0)
        rc = read_versions(recovery, problem);
    if (rc < 0)
        return rc;

    struct quorum_options options = {
        .disk = disk,
        .directory = recovery->storage.quorum_directory,
        .self = self,
        .lap = expected.lap,
        .node_count = cluster->node_count,
        .applied = recovery->storage.applied,
        .output = {recovery, on_quorum_event},
    };
    rc = quorum_recovery_open(&recovery->store, &options, problem);
    if (rc < 0)
        return rc;
    if (recovery->fault) {
        problem_set(problem, recovery->fault, "the metadata in %s cannot be decoded", directory);
        return problem_remedy(problem, "run the version of isrfs that wrote it, or a later one");
    }

    const struct meta_node *own = recovery->metadata->nodes[self];
    if (own && !own->lost && own->incarnation &&
        own->storage_id == recovery->storage.identity.storage_id)
        return 0;
    problem_set(problem, -EINVAL, "by what %s holds, node %u is no member that has ever joined",
                directory, storage_owner(&expected));
    return problem_remedy(problem, "recover another node");
}

void cluster_recovery_close(struct cluster_recovery *recovery)
{
    metadata_free(recovery->metadata);
    quorum_store_close(&recovery->store);
    storage_close(&recovery->storage);
}

int cluster_recovery_commit(struct cluster_recovery *recovery, nodeset survivors, int64_t time_ns,
                            struct problem *problem)
{
    const struct metadata *metadata = recovery->metadata;
    node_id self = recovery->storage.identity.node;
    survivors = (survivors | nodeset_of(self)) & metadata->members & ~metadata->lost;

    /* The command poses as one from the node's last incarnation, which its next start
     * supersedes. */
    struct command command = {
        .type = COMMAND_RECOVER,
        .origin = self,
        .origin_lap = recovery->storage.identity.lap,
        .incarnation = metadata->nodes[self]->incarnation,
        .serial = metadata->nodes[self]->outcomes[0].serial + 1,
        .time_ns = time_ns,
        .lost = metadata->members & ~survivors,
    };
    struct buffer bytes = {0};
    command_encode(&command, &bytes);
    int rc = quorum_recovery_commit(&recovery->store, survivors, buffer_slice(&bytes), problem);
    buffer_free(&bytes);
    return rc == 0 && recovery->outdated ? accept_backup(recovery, problem) : rc;
}
