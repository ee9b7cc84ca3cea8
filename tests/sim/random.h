/* Chance that replays: a seed gives the same numbers on every machine (SplitMix64). */
#pragma once

#include "replication/base/base.h"

/* Any state is a good seed: `struct random random = {seed}`. */
struct random {
    uint64_t state;
};

static inline uint64_t random_next(struct random *random)
{
    uint64_t value = random->state += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

/* From 0 to `limit` - 1. */
static inline uint64_t random_below(struct random *random, uint64_t limit)
{
    assert(limit > 0);
    return random_next(random) % limit;
}

/* From `low` to `high`, both included. */
static inline uint32_t random_between(struct random *random, uint32_t low, uint32_t high)
{
    return low + (uint32_t)random_below(random, (uint64_t)high - low + 1);
}

static inline bool random_percent(struct random *random, uint32_t percent)
{
    return percent > 0 && random_below(random, 100) < percent;
}

/* One member of a set, or 0 if it is empty. */
static inline node_id random_node(struct random *random, nodeset set)
{
    node_id id = nodeset_first(set);
    for (uint64_t skip = id ? random_below(random, nodeset_count(set)) : 0; skip > 0; skip--)
        id = nodeset_after(set, id);
    return id;
}

/* An index, chosen in proportion to its weight; `count` if all are 0. */
static inline size_t random_weighted(struct random *random, const uint32_t *weights, size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += weights[i];
    size_t index = 0;
    for (uint64_t left = random_below(random, MAX(total, 1));
         index < count && left >= weights[index]; index++)
        left -= weights[index];
    return index;
}

/* One of the values listed. */
#define RANDOM_OF(random, ...)                                                                     \
    ((const uint32_t[]){__VA_ARGS__})[random_below(random, COUNT_OF(((uint32_t[]){__VA_ARGS__})))]
