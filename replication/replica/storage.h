/* What a node stores about itself, beside its Raft store and its logs:
 *
 *     identity   whose storage this is, its incarnation, and how its last run ended
 *     applied    the last metadata index whose effects it may have shown
 *     removed    there once the node has heard that it was shut out */
#pragma once

#include "replication/base/cluster.h"
#include "replication/base/two_copy_file.h"

struct storage_identity {
    uint64_t revision; /* Of the file's two copies, the one with the higher counts. */
    char cluster[CLUSTER_ID_BYTES + 1];
    node_id node;
    uint32_t lap;
    uint64_t storage_id;
    uint32_t incarnation;
    char boot_id[BOOT_ID_BYTES_MAX + 1];
    bool has_quorum_store; /* It may have voted, so that store must never be made afresh. */
    bool clean; /* The last run flushed everything. */
    bool rebooted; /* Unflushed records may be gone, and the controller has not been told. */
};

struct storage {
    struct disk *disk;
    char *directory;
    char *quorum_directory;
    char *partitions_directory;
    struct storage_identity identity;
    struct two_copy_file identity_file;
    bool upgrading; /* The identity, as it was found, was last written by release 1.0.0, */
    bool first_upgrade; /* and no later release had ever run on the storage. */
    uint64_t applied; /* As found at the start. */
    int applied_fd;
};

/* Opens or makes the storage, and durably begins a new incarnation with no clean mark. `expected`
 * has the cluster, the node, the boot id, and the storage id to use if it is new. Close it either
 * way.
 */
int storage_open(struct storage *storage, struct disk *disk, const char *directory,
                 const struct storage_identity *expected, struct problem *problem);

/* Only reads the identity, which is all zeros if there is no storage yet. Close it either way. */
int storage_identify(struct storage *storage, struct disk *disk, const char *directory,
                     const struct storage_identity *expected, struct problem *problem);

/* Only reads it, and refuses one that no node has run on. Close it either way. */
int storage_inspect(struct storage *storage, struct disk *disk, const char *directory,
                    const struct storage_identity *expected, struct problem *problem);
void storage_close(struct storage *storage);

/* From now on the storage is refused, with the same explanation. */
int storage_mark_removed(const struct storage *storage);
int storage_explain_removal(const struct storage *storage, struct problem *problem);

/* It ends each record that names a node's storage, and is left out where it is 0. */
void storage_code_lap(struct codec *codec, struct storage_identity *identity);

static inline node_number storage_owner(const struct storage_identity *identity)
{
    return node_number_at(identity->node, identity->lap);
}

/* Makes `storage->identity` durable. It blocks, and needs no free space. */
int storage_save(struct storage *storage, struct problem *problem);

/* Survives a crash of the process; a power cut only with `sync`. */
int storage_write_applied(struct storage *storage, uint64_t index, bool sync);

/* A copy for a worker, which may save it, flush it and close it. */
struct storage storage_copy(const struct storage *storage);
int storage_flush_applied(const struct storage *storage);
