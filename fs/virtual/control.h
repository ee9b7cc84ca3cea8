/* Carries out control requests, for control_file.c. Those about partitions are run here, many names
 * at a time; those about nodes go to control_members.c. */
#pragma once

#include "replication/node/node.h"

/* Carries out an order, which it copies. What it creates gets `owner`'s ids, and its mode bits on
 * top of the order's. Whatever becomes of the order, its answer is in `call->bytes`.
 */
void control_run(struct node *node, struct slice request, struct attributes owner,
                 struct call *call);
