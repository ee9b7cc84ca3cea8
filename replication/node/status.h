/* Gathers the node's condition from its parts: for its heartbeats, and for the client, which shows
 * it in .cluster. */
#pragma once

#include "replication/client/cluster_status.h"

struct node;

struct node_health status_own_health(const struct node *node);
void status_of_cluster(const struct node *node, struct cluster_status *cluster_status);
struct node_figures status_figures(const struct node *node);
