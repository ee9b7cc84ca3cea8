/* Builds a node's parts, and fills in the tables of functions through which each reaches those that
 * it may not include. node_open() calls it. */
#pragma once

struct node;
struct storage;

/* `node->options` and the directories must be set. Takes over `storage`, which is open. */
void wiring_build(struct node *node, const struct storage *storage);
