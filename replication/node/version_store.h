/* Where a node keeps storage versions, for node/storage_versions.c and for `isrfs recover`:
 *
 *     DATA/versions    its own chain, and the latest version that it knows of each peer
 *     NODEDIR/joined   the least version that its data directory may have
 *
 * The second outlives a data directory that is emptied, restored or mistyped. */
#pragma once

#include "replication/base/problem.h"
#include "replication/base/storage_version.h"
#include "replication/base/two_copy_file.h"
#include "replication/metadata/metadata.h"
#include "replication/replica/storage.h"

#define JOINED_FILE "joined"

struct version_table {
    uint64_t revision; /* Of the file. */
    uint64_t identity_revision; /* An identity with a lower one is from an older copy. */
    node_id self;
    struct storage_chain chain;
    struct node_numbers numbers; /* Whose versions the next two hold. */
    struct storage_version peers[NODES_MAX + 1]; /* The latest, whoever told of it. */

    /* The latest that each peer told of itself. What others say never replaces it, as they may
     * have been deceived by a copy. */
    struct incarnation witnessed[NODES_MAX + 1];
};

/* The metadata's entry for a peer; or NULL, also if that is of another node with the same id. */
const struct meta_node *version_table_member(const struct version_table *table,
                                             const struct metadata *metadata, node_id peer);

/* The latest version known of a peer. If the metadata names another storage, just that id. */
struct storage_version version_table_latest(const struct version_table *table,
                                            const struct metadata *metadata, node_id peer);

/* The version that a peer's `chain` must contain. If it lacks any that is known, it is that one. */
struct storage_version version_table_known(const struct version_table *table,
                                           const struct metadata *metadata, node_id peer,
                                           const struct storage_chain *chain);

/* Reads the table of a storage that is not open. Refuses a backup that was unpacked over a newer
 * data directory. */
int version_store_read(const struct storage *storage, struct version_table *table,
                       struct problem *problem);

/* Before the storage is opened: deletes a file that release 1.0.0 has since left behind. */
int version_store_discard_outdated(const struct storage *storage, const struct version_table *table,
                                   struct problem *problem);

/* Reads the table of an open storage, and readies the file for version_store_write(). */
int version_store_open(struct two_copy_file *file, const struct storage *storage,
                       struct version_table *table, struct problem *problem);

/* Makes the file if there was no room for it before. */
int version_store_write(struct two_copy_file *file, const struct version_table *table);

/* The peers' versions alone, as they are also passed from node to node. */
void version_store_code_peers(struct codec *codec, struct node_numbers *numbers,
                              struct storage_version *peers);

/* Returns 0, -ENOENT if that node has never joined, or the disk's error. A file that is torn, or is
 * from release 1.0.0, gives an empty version. */
int version_store_read_joined(struct disk *disk, const char *node_directory,
                              const struct storage_identity *owner,
                              struct storage_version *version);

/* With `create` it replaces the file; otherwise it overwrites it, and needs no free space. */
int version_store_write_joined(struct disk *disk, const char *node_directory,
                               const struct storage_identity *owner,
                               const struct storage_version *version, bool create);
