/* Restarts a cluster that has lost its majority for good, from the storage of one stopped node.
 * `isrfs recover` calls it. docs/operations/membership.md says what that keeps, and what it may
 * lose. */
#pragma once

#include "replication/metadata/metadata.h"
#include "replication/node/version_store.h"
#include "replication/quorum/quorum_recovery.h"
#include "replication/replica/storage.h"

struct cluster_recovery {
    struct storage storage;
    const char *node_directory;
    struct version_table versions;
    bool outdated; /* The node directory has seen later storage: this is a backup. */
    struct quorum_store store;
    struct metadata *metadata; /* With the whole log applied, committed or not. */
    int fault; /* Of the first entry that could not be decoded, or 0. */
};

/* Close it even if this fails. It writes only the repairs that a start of the node would make. */
int cluster_recovery_open(struct cluster_recovery *recovery, struct disk *disk,
                          const char *node_directory, const char *directory,
                          const struct cluster *cluster, node_id self, struct problem *problem);
void cluster_recovery_close(struct cluster_recovery *recovery);

/* Gives up every member but this node and the survivors, as of the node's next start. */
int cluster_recovery_commit(struct cluster_recovery *recovery, nodeset survivors, int64_t time_ns,
                            struct problem *problem);
