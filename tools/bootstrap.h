/* Writes the directories of a new cluster, and reads the authority's again. */
#pragma once

#include "tools/authority.h"
#include "tools/staged_files.h"

/* Gives `cluster` its id and its time, and writes the authority into `path`, with a directory for
 * each node. On a problem it leaves nothing behind. */
int bootstrap_write(const char *path, struct cluster *cluster, const struct node_settings *settings,
                    struct problem *problem);

/* The caller frees the authority, unless there is a problem. */
int bootstrap_read(const char *path, struct cluster *cluster, struct credential *authority,
                   struct problem *problem);

/* Adds to a draft the directory of a later node: the last in `cluster->joined`. */
void bootstrap_staged_files_node(struct staged_files *staged, const char *path,
                                 const struct cluster *cluster,
                                 const struct node_settings *settings,
                                 const struct credential *authority);
