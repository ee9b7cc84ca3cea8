/* Every node sends heartbeats to every other, so whichever becomes the controller already knows how
 * long each has been silent. node.c steps this. It also resets silent links, and has the controller
 * review each node for fencing. */
#pragma once

#include "replication/base/base.h"

struct node;

void heartbeats_send(struct node *node, node_id peer);

/* The control lane to a peer has come up. */
void heartbeats_on_linked(struct node *node, node_id id);

uint64_t heartbeats_step(struct node *node);
