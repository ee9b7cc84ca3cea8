/* Writes the directories of a new cluster. */
#pragma once

#include "tools/authority.h"

/* Gives `cluster` its id and its time, and writes the authority into `path`, with a directory for
 * each node. On a problem it leaves nothing behind. */
int founding_write(const char *path, struct cluster *cluster, const struct node_settings *settings,
                   struct problem *problem);
