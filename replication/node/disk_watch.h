/* Tells a slow disk from one that hangs. heartbeats.c calls it before each round of heartbeats,
 * which carry the result. A slow disk makes every node wait longer. A hung one is fenced.
 *
 * A disk hangs when no sync ends. How many wait for their turn says nothing about it. */
#pragma once

struct node;

/* Looks at this node's disk. */
void disk_watch_review(struct node *node);

/* Passes peers_disk_allowance_ms() on to the quorum and the partitions. */
void disk_watch_pass_on(struct node *node);
