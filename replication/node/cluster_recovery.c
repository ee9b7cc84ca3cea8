#include "replication/node/cluster_recovery.h"

#include <stdio.h>
#include <string.h>

#include "replication/metadata/command.h"
#include "replication/node/metadata_replay.h"

static void take_note(void *context, const struct quorum_note *note)
{
    struct rescue *rescue = context;
    if (!rescue->fault)
        rescue->fault = replay_note(&rescue->metadata, note);
}

static int read_versions(struct rescue *rescue, struct problem *problem)
{
    const struct storage *storage = &rescue->storage;
    struct seal_pair file = version_store_file(storage->disk, storage->directory);
    if (version_store_read(&file, storage->identity.storage_id, storage->identity.incarnation,
                           false, &rescue->versions, problem))
        return problem->code;

    /* One that is missing or unreadable gives an empty version, which any chain contains. */
    struct storage_version joined;
    version_store_read_joined(storage->disk, rescue->node_directory, &joined);
    rescue->outdated = !storage_chain_contains(&rescue->versions.chain, &joined);
    return 0;
}

/* From now on the backup is the real storage. */
static int accept_backup(const struct rescue *rescue, struct problem *problem)
{
    struct storage_version version = storage_chain_latest(&rescue->versions.chain);
    int rc =
        version_store_write_joined(rescue->storage.disk, rescue->node_directory, &version, true);
    if (rc == 0)
        return 0;
    problem_set(problem, rc, "cannot write %s/" JOINED_FILE ": %s", rescue->node_directory,
                strerror(-rc));
    return problem_remedy(problem, "check its permissions and its disk, and run this again");
}

int rescue_open(struct rescue *rescue, struct disk *disk, const char *node_directory,
                const char *directory, const struct cluster *cluster, node_id self,
                struct problem *problem)
{
    *rescue = (struct rescue){.node_directory = node_directory,
                              .store.journal.fd = -1,
                              .metadata = metadata_new(cluster)};
    struct storage_identity claim = {.node = self};
    snprintf(claim.cluster, sizeof claim.cluster, "%s", cluster->id);
    int rc = storage_inspect(&rescue->storage, disk, directory, &claim, problem);
    if (rc == 0)
        rc = read_versions(rescue, problem);
    if (rc < 0)
        return rc;

    struct quorum_options options = {
        .disk = disk,
        .directory = rescue->storage.quorum_directory,
        .self = self,
        .node_count = cluster->node_count,
        .applied = rescue->storage.applied,
        .output = {rescue, take_note},
    };
    rc = quorum_rescue_open(&rescue->store, &options, problem);
    if (rc < 0)
        return rc;
    if (rescue->fault) {
        problem_set(problem, rescue->fault, "the metadata in %s cannot be decoded", directory);
        return problem_remedy(problem, "run the version of isrfs that wrote it, or a later one");
    }

    const struct meta_node *own = rescue->metadata->nodes[self];
    if (own && !own->lost && own->incarnation &&
        own->storage_id == rescue->storage.identity.storage_id)
        return 0;
    problem_set(problem, -EINVAL, "by what %s holds, node %u is no member that has ever joined",
                directory, self);
    return problem_remedy(problem, "recover another node");
}

void rescue_close(struct rescue *rescue)
{
    metadata_free(rescue->metadata);
    quorum_store_close(&rescue->store);
    storage_close(&rescue->storage);
}

int rescue_commit(struct rescue *rescue, nodeset survivors, int64_t time_ns,
                  struct problem *problem)
{
    const struct metadata *metadata = rescue->metadata;
    node_id self = rescue->storage.identity.node;
    survivors = (survivors | nodeset_of(self)) & metadata->members & ~metadata->lost;

    /* It speaks as the node's last run, which the next one then supersedes. */
    struct command command = {
        .type = COMMAND_RECOVER,
        .origin = self,
        .incarnation = metadata->nodes[self]->incarnation,
        .serial = metadata->nodes[self]->outcomes[0].serial + 1,
        .time_ns = time_ns,
        .lost = metadata->members & ~survivors,
    };
    struct buffer bytes = {0};
    command_encode(&command, &bytes);
    int rc = quorum_rescue_commit(&rescue->store, survivors, buffer_slice(&bytes), problem);
    buffer_free(&bytes);
    return rc == 0 && rescue->outdated ? accept_backup(rescue, problem) : rc;
}
