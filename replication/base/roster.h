/* Which nodes belong to a cluster, and where they are, as known at some moment.
 *
 * Numbers are given out in order and never again. So a roster divides them in three: members,
 * nodes that were shut out, and those that it is too old to know. */
#pragma once

#include "replication/base/node_numbers.h"

struct roster {
    struct node_numbers numbers; /* Every earlier node in each place was shut out. */
    nodeset members;
    nodeset shut_out;
    char address[NODES_MAX + 1][ADDRESS_BYTES_MAX + 1]; /* Of each member, by id. */
};

/* The ids from 1 to `last_id`. */
static inline nodeset roster_ids(node_id last_id)
{
    return last_id ? ~(nodeset)0 >> (NODES_MAX - last_id) : 0;
}

static inline nodeset roster_shut_out(const struct roster *roster)
{
    return roster->shut_out;
}

static inline node_number roster_number(const struct roster *roster, node_id id)
{
    return node_numbers_get(&roster->numbers, id);
}

/* Whether the node of that id and lap was shut out. */
static inline bool roster_refuses(const struct roster *roster, node_id id, uint32_t lap)
{
    return lap < roster->numbers.laps[id] ||
           (lap == roster->numbers.laps[id] && nodeset_has(roster->shut_out, id));
}

/* The highest that it knows to have been given out. */
static inline node_number roster_last_number(const struct roster *roster)
{
    return node_numbers_highest(&roster->numbers, roster->members | roster->shut_out);
}

/* A node of that id and lap exists, or has. Returns whether that is later than was known. */
bool roster_advance(struct roster *roster, node_id id, uint32_t lap);

void roster_add(struct roster *roster, node_id id, const char *address);
void roster_remove(struct roster *roster, nodeset nodes);

/* Adds what `other` knows, whichever of the two is older. Its addresses prevail. */
void roster_merge(struct roster *roster, const struct roster *other);
