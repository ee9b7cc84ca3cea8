/* Applies what the quorum commits. The host calls it through node_on_quorum(), and node.c at the
 * start. */
#pragma once

#include "replication/base/problem.h"

struct node;

/* Opens the logs, once. It does nothing until the metadata is as new as in the last run. */
int metadata_listener_open_replicas(struct node *node, struct problem *problem);

/* On a client: applies an update of its view. Returns 0 or -EPROTO. */
int metadata_listener_on_update(struct node *node, struct slice bytes);
