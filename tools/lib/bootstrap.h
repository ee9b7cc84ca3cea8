/* The directory that `isrfs init` makes: the authority, and a directory for each node. `isrfs node`
 * and `isrfs renew` read it again. */
#pragma once

#include "tools/lib/authority.h"
#include "tools/lib/staged_files.h"

/* Gives `cluster` its id and its time, and writes the authority into `path`, with a directory for
 * each node. On a problem it leaves nothing behind. */
int bootstrap_write(const char *path, struct cluster *cluster, const struct node_settings *settings,
                    struct problem *problem);

/* The caller frees the authority, unless there is a problem. */
int bootstrap_read(const char *path, struct cluster *cluster, struct credential *authority,
                   struct problem *problem);

/* Stages the directory of a node that is added later: the last in `cluster->joined`. */
void bootstrap_stage_node(struct staged_files *staged, const char *path,
                          const struct cluster *cluster, node_id id,
                          const struct node_settings *settings, const struct credential *authority);

#define CLIENTS_DIRECTORY "clients"

/* Stages, in the directory of the client that `cluster` names, a new key and certificate and the
 * nodes' addresses; and with the second, its settings. They replace any that are there. */
void bootstrap_stage_client(struct staged_files *staged, const char *path,
                            const struct cluster *cluster, client_id id, struct validity validity,
                            const struct credential *authority);
void bootstrap_stage_client_settings(struct staged_files *staged, const char *path,
                                     const struct cluster *cluster);
