#include "replication/wire/epoch_cache.h"

static const struct epoch_entry UNKNOWN = {-1, -1};

static struct epoch_entry last(const struct epoch_cache *cache)
{
    return cache->count ? cache->entries[cache->count - 1] : UNKNOWN;
}

/* How many entries start at or below `offset`. */
static size_t count_started(const struct epoch_cache *cache, int64_t offset)
{
    size_t count = cache->count;
    while (count && cache->entries[count - 1].offset > offset)
        count--;
    return count;
}

int epoch_cache_assign(struct epoch_cache *cache, int32_t epoch, int64_t offset)
{
    if (epoch < 0 || offset < 0)
        return -EINVAL;
    if (last(cache).epoch == epoch && last(cache).offset <= offset)
        return 0;

    while (last(cache).epoch >= epoch || last(cache).offset >= offset)
        cache->count--;
    cache->entries = memory_resize(cache->entries, (cache->count + 1) * sizeof *cache->entries);
    cache->entries[cache->count++] = (struct epoch_entry){epoch, offset};
    return 0;
}

struct epoch_entry epoch_cache_end_of(const struct epoch_cache *cache, int32_t epoch, int64_t leo)
{
    if (epoch < 0 || epoch > last(cache).epoch)
        return UNKNOWN;
    if (epoch == last(cache).epoch)
        return (struct epoch_entry){epoch, leo};

    size_t next = cache->count - 1;
    while (next && cache->entries[next - 1].epoch > epoch)
        next--;
    return (struct epoch_entry){next ? cache->entries[next - 1].epoch : epoch,
                                cache->entries[next].offset};
}

int32_t epoch_cache_latest(const struct epoch_cache *cache)
{
    return last(cache).epoch;
}

int32_t epoch_cache_epoch_at(const struct epoch_cache *cache, int64_t offset)
{
    size_t count = count_started(cache, offset);
    return count ? cache->entries[count - 1].epoch : -1;
}

void epoch_cache_truncate_from_end(struct epoch_cache *cache, int64_t leo)
{
    if (leo >= 0)
        cache->count = count_started(cache, leo - 1);
}

void epoch_cache_free(struct epoch_cache *cache)
{
    free(cache->entries);
    *cache = (struct epoch_cache){0};
}
