/* Finds all the things that have one key, without looking at any other. An entry is embedded in
 * its owner's state. Those of one key are kept in the order in which they were added. */
#pragma once

#include "replication/base/base.h"

/* A zeroed one is empty, and an empty one owns no memory. */
struct multimap {
    struct multimap_key *keys;
};

struct multimap_entry {
    struct multimap_entry *prev, *next; /* `next` is NULL in the last of its key. */
    struct multimap_key *key;
};

void multimap_add(struct multimap *map, struct multimap_entry *entry, uint64_t key);
void multimap_remove(struct multimap *map, struct multimap_entry *entry);

/* NULL if none has that key. */
struct multimap_entry *multimap_first(const struct multimap *map, uint64_t key);

#define MULTIMAP_FOREACH(entry, map, key)                                                          \
    for (struct multimap_entry * (entry) = multimap_first(map, key); (entry);                      \
         (entry) = (entry)->next)
