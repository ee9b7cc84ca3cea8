/* The tree of names, real and virtual, as the metadata has it at this moment. The handlers use it
 * to go from names to inodes and back. No I/O. */
#pragma once

#include "fs/inode.h"
#include "replication/metadata/metadata.h"

/* Whether it is still there. Only a file, or a partition with all that is under it, can go. */
bool tree_exists(const struct metadata *metadata, struct inode inode);

/* Returns 0, -ENOENT, or -ESTALE if the directory itself has gone. Below .from and .follow it tells
 * only the kind: stream_lookup.c checks those names, and stream_names.c numbers them. */
int tree_find(const struct metadata *metadata, struct inode directory, const char *name,
              struct inode *out);

/* Appends the number of everything that a directory lists, as uint64_t. */
void tree_list(const struct metadata *metadata, struct inode directory, struct buffer *numbers);

/* Its name in its directory, or NULL if it has gone or is the root. */
const char *tree_name(const struct metadata *metadata, struct inode inode);

/* Where an inode is, or with `name` that entry of it, as node_report() takes it: a partition or 0,
 * and a path from there, which the caller frees, or NULL. */
char *tree_path(const struct metadata *metadata, struct inode inode, const char *name,
                uint32_t *partition);
