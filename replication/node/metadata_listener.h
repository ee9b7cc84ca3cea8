/* Applies what the quorum commits. The host calls it through node_on_quorum(), and node.c at the
 * start. */
#pragma once

#include "replication/base/problem.h"

struct node;

/* Opens the logs and registers, as soon as the metadata is new enough. */
int metadata_listener_attach(struct node *node, struct problem *problem);
