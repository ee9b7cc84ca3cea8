/* Which nodes belong to a cluster, and where they are, as known at some moment.
 *
 * Ids are given out in order and never again. So a roster divides them in three: members, nodes
 * that were shut out, and above `last_id` those that it is too old to know. */
#pragma once

#include "replication/base/base.h"

struct roster {
    node_id last_id;
    nodeset members;
    char address[NODES_MAX + 1][ADDRESS_BYTES_MAX + 1]; /* Of each member, by id. */
};

/* The ids from 1 to `last_id`. */
static inline nodeset roster_ids(node_id last_id)
{
    return last_id ? ~(nodeset)0 >> (NODES_MAX - last_id) : 0;
}

static inline nodeset roster_shut_out(const struct roster *roster)
{
    return roster_ids(roster->last_id) & ~roster->members;
}

void roster_add(struct roster *roster, node_id id, const char *address);

/* Adds what `other` knows, whichever of the two is older. */
void roster_merge(struct roster *roster, const struct roster *other);
