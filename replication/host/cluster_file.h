/* cluster.json: a cluster as it was founded, and which of its nodes a directory belongs to. */
#pragma once

#include "replication/base/address.h"
#include "replication/base/cluster.h"

#define CLUSTER_FILE_NAME "cluster.json"

enum { CLUSTER_FILE_BYTES_MAX = 64 * KIB };

/* `self` is 0 in the authority's directory. */
void cluster_file_format(struct buffer *text, const struct cluster *cluster, node_id self);

/* Returns 0, -EPROTONOSUPPORT for an unknown version, or -EINVAL. */
int cluster_file_parse(struct slice text, struct cluster *cluster, node_id *self,
                       struct problem *problem);

/* The one spelling of an address at which peers can reach a node. */
int cluster_file_check_address(const char *address, struct address_text *canonical,
                               struct problem *problem);

/* Gives the next id to a node at `address`, if that is one where it alone can be reached. */
int cluster_file_add_node(struct cluster *cluster, const char *address, struct problem *problem);

/* Records the cluster's directory, unless its path is too long or too odd to print in a command. */
void cluster_file_set_home(struct cluster *cluster, const char *path);
