/* Keeps a partition's four parts together: its state in partition/, client/, replica/ and
 * controller/. It makes and frees them, and tells them of each event in a fixed order. The metadata
 * listener, the links and node.c call it. */
#pragma once

#include "replication/runtime/local_partition.h"

struct node;
struct removed_file;

/* Makes or updates the local partition to match the metadata's. */
void node_partition_sync(struct node *node, const struct meta_partition *meta);

/* These follow a removal from the metadata. The partition is freed in a later step. */
void node_partition_remove(struct local_partition *local);
void node_partition_remove_file(struct local_partition *local, const struct removed_file *file);

/* The data lane to a peer went up or down. */
void node_partitions_on_link(struct node *node, node_id peer, bool up);

/* A client's link has gone. */
void node_partitions_forget_client(struct node *node, node_id peer);

void node_partitions_step(struct node *node);

/* As the node closes: the first fails every partition's writes and streams. */
void node_partitions_fail(struct node *node);
void node_partitions_free(struct node *node);
