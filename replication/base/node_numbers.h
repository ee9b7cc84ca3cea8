/* The ids that users see, called *numbers* here. They only rise, and none is given out twice. They
 * are in certificates, in origins and in all that is printed.
 *
 * A node_id is only a place in sets and arrays. Numbers go round the NODES_MAX places in *laps*,
 * and skip those that are taken: 4 and 68 both have the id 4, in laps 0 and 1, and are never
 * members together. So whatever outlives a member must keep its number, and not its id. */
#pragma once

#include "replication/base/codec.h"

/* 0 for none. */
typedef uint32_t node_number;

/* Every number is below the ids of clients. */
enum { LAP_MAX = (1 << 25) - 2, NODE_NUMBER_MAX = (LAP_MAX + 1) * NODES_MAX };

/* The latest node in each place. A zeroed one has the numbers from 1 to NODES_MAX. */
struct node_numbers {
    uint32_t laps[NODES_MAX + 1];
};

struct numbers_text {
    char text[11 * NODES_MAX + 1];
};

static inline node_id node_id_of(node_number number)
{
    return number ? (number - 1) % NODES_MAX + 1 : 0;
}

static inline uint32_t node_lap_of(node_number number)
{
    return number ? (number - 1) / NODES_MAX : 0;
}

static inline node_number node_number_at(node_id id, uint32_t lap)
{
    return id + lap * NODES_MAX;
}

static inline node_number node_numbers_get(const struct node_numbers *numbers, node_id id)
{
    return node_number_at(id, numbers->laps[id]);
}

/* Returns its id. */
static inline node_id node_numbers_put(struct node_numbers *numbers, node_number number)
{
    numbers->laps[node_id_of(number)] = node_lap_of(number);
    return node_id_of(number);
}

/* Removes the one with the lowest number from a set, and returns it; or 0. */
node_id node_numbers_take_first(const struct node_numbers *numbers, nodeset *set);

node_number node_numbers_highest(const struct node_numbers *numbers, nodeset set);

/* The first after `last` whose place is not taken, or 0. */
node_number node_number_after(node_number last, nodeset taken);

/* "1,2,68", or "" for the empty set. */
struct numbers_text node_numbers_text(const struct node_numbers *numbers, nodeset set);

void node_lap_code(struct codec *codec, uint32_t *lap);
void node_numbers_code(struct codec *codec, struct node_numbers *numbers);
