/* Thousands of files or partitions, for a rare seed and for the tests of cost. They are made
 * through node 1 of a healthy world, many at a time. */
#pragma once

#include "tests/sim/world.h"

enum crowd { CROWD_NONE, CROWD_FILES, CROWD_PARTITIONS, CROWD_READERS };

enum { CROWD_SIZE = 2000 };

/* One seed in 400 has a crowd. Half of those are seeds in which nothing is broken, only slow. */
enum crowd crowd_of_seed(uint64_t seed);

/* These are named by `prefix` and a number, and get consecutive ids unless something else is made
 * meanwhile. `settings` is `key=value`, a line for each. Each returns the first id. */
uint32_t crowd_partitions(struct world *world, const char *prefix, uint32_t count,
                          const char *settings);
uint64_t crowd_files(struct world *world, uint32_t partition, const char *prefix, uint32_t count);

/* Writes a line to each live file that was made from `first` on, through all nodes in turn. */
void crowd_write(struct world *world, uint64_t first);

/* For a seed whose nodes have been started: makes the files and partitions of its crowd. */
void crowd_gather(struct world *world, enum crowd crowd);
