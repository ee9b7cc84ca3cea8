#include "replication/base/multimap.h"

#include <uthash.h>
#include <utlist.h>

#include "replication/base/memory.h"

struct multimap_key {
    uint64_t value;
    struct multimap_entry *entries; /* At least one. */
    UT_hash_handle hh;
};

static struct multimap_key *find(const struct multimap *map, uint64_t value)
{
    struct multimap_key *key;
    HASH_FIND(hh, map->keys, &value, sizeof value, key);
    return key;
}

void multimap_add(struct multimap *map, struct multimap_entry *entry, uint64_t key)
{
    entry->key = find(map, key);
    if (!entry->key) {
        entry->key = memory_zeroed(sizeof *entry->key);
        entry->key->value = key;
        HASH_ADD(hh, map->keys, value, sizeof key, entry->key);
    }
    DL_APPEND(entry->key->entries, entry);
}

void multimap_remove(struct multimap *map, struct multimap_entry *entry)
{
    struct multimap_key *key = entry->key;
    assert(map->keys && key);
    DL_DELETE(key->entries, entry);
    entry->key = NULL;
    if (key->entries)
        return;
    HASH_DELETE(hh, map->keys, key);
    free(key);
}

struct multimap_entry *multimap_first(const struct multimap *map, uint64_t key)
{
    const struct multimap_key *found = find(map, key);
    return found ? found->entries : NULL;
}
