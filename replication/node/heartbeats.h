/* Every node sends heartbeats to every other, so whichever becomes the controller already knows how
 * long each has been silent. node.c steps this, and it has the controller review each peer in turn.
 */
#pragma once

#include "replication/base/base.h"

struct node;

void heartbeats_send(struct node *node, node_id peer);

/* The control lane to a peer has come up. */
void heartbeats_on_linked(struct node *node, node_id id);

uint64_t heartbeats_step(struct node *node);
