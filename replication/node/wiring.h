/* Builds a node's parts. Where one part needs another that it may not include, it calls through a
 * table of functions, which this fills in. node_open() calls it. */
#pragma once

struct node;
struct storage;

/* `node->options` and the directories must be set. Takes over `storage`, which is open. */
void wiring_build(struct node *node, const struct storage *storage);
