/* Gives a node a new address, for `isrfs node move`. */
#pragma once

#include "replication/base/address.h"
#include "tools/lib/member_list.h"

/* `members` are those of the cluster that is mounted at `target`. It refuses an address at which
 * another member is on record, or at which anything but this node answers. */
int move_node_run(const struct target *target, struct member_list *members, node_number number,
                  const struct address_text *address, struct problem *problem);
