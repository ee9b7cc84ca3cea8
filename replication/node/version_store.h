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

#define JOINED_FILE "joined"

struct version_table {
    uint64_t revision; /* Of the file. */
    bool fresh; /* There was no file. */
    struct storage_chain chain;
    struct storage_version peers[NODES_MAX + 1];
};

/* What a peer's chain must contain. Which storage is the peer's, the metadata decides. */
struct storage_version version_table_known(const struct version_table *table,
                                           const struct metadata *metadata, node_id peer);

struct two_copy_file version_store_file(struct disk *disk, const char *data_directory);

/* Storage that is new, or is from release 1.0.0, has no such file, and gets a fresh table
 * with `last_incarnation` in its chain. Only if `writing` is the file made, and
 * version_store_write() allowed. */
int version_store_read(struct two_copy_file *file, uint64_t storage_id, uint32_t last_incarnation,
                       bool writing, struct version_table *table, struct problem *problem);
int version_store_write(struct two_copy_file *file, const struct version_table *table);

/* The peers' versions alone, as they are also passed from node to node. */
void version_store_code_peers(struct codec *codec, struct storage_version *peers);

/* Returns 0, -ENOENT if the node has never joined, or the disk's error. A file that is torn, or is
 * from release 1.0.0, gives an empty version. */
int version_store_read_joined(struct disk *disk, const char *node_directory,
                              struct storage_version *version);

/* With `create` it replaces the file; otherwise it overwrites it, and needs no free space. */
int version_store_write_joined(struct disk *disk, const char *node_directory,
                               const struct storage_version *version, bool create);
