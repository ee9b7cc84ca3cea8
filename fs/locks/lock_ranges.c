#include "fs/locks/lock_ranges.h"

#include <string.h>

#include "replication/base/memory.h"

/* The index of the first range that ends at `byte` or later. */
static size_t search(const struct lock_ranges *ranges, uint64_t byte)
{
    size_t low = 0;
    size_t high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->each[middle].last < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* What takes the place of the ranges that a new one overlaps or touches. */
struct replacement {
    struct lock_range each[3];
    size_t count;
};

static void add_range(struct replacement *replacement, struct lock_range range)
{
    struct lock_range *previous =
        replacement->count ? &replacement->each[replacement->count - 1] : NULL;
    if (previous && previous->mode == range.mode && previous->last + 1 == range.first)
        previous->last = range.last;
    else if (range.mode != LOCK_NONE)
        replacement->each[replacement->count++] = range;
}

static void make_room(struct lock_ranges *ranges, size_t count)
{
    ranges->capacity = 2 * count;
    ranges->each = memory_resize(ranges->each, ranges->capacity * sizeof *ranges->each);
}

static void replace(struct lock_ranges *ranges, size_t from, size_t to,
                    const struct replacement *replacement)
{
    for (size_t i = from; i < to; i++)
        ranges->exclusive_count -= ranges->each[i].mode == LOCK_EXCLUSIVE;
    for (size_t i = 0; i < replacement->count; i++)
        ranges->exclusive_count += replacement->each[i].mode == LOCK_EXCLUSIVE;

    size_t after = ranges->count - to;
    size_t count = from + replacement->count + after;
    if (count == 0) {
        free(ranges->each);
        *ranges = (struct lock_ranges){0};
        return;
    }
    size_t size = sizeof *ranges->each;
    if (count > ranges->capacity)
        make_room(ranges, count);
    memmove(ranges->each + from + replacement->count, ranges->each + to, after * size);
    memcpy(ranges->each + from, replacement->each, replacement->count * size);
    if (count < ranges->capacity / 4)
        make_room(ranges, count);
    ranges->count = count;
    assert(ranges->exclusive_count <= count && count <= ranges->capacity);
}

bool lock_ranges_set(struct lock_ranges *ranges, struct lock_range range, size_t room)
{
    assert(range.first <= range.last && range.last <= INT64_MAX);
    const struct lock_range *each = ranges->each;
    size_t from = search(ranges, range.first ? range.first - 1 : 0);
    size_t to = from;
    while (to < ranges->count && each[to].first <= range.last + 1)
        to++;

    struct replacement replacement = {0};
    if (from < to && each[from].first < range.first)
        add_range(&replacement,
                  (struct lock_range){each[from].first, range.first - 1, each[from].mode});
    add_range(&replacement, range);
    if (from < to && each[to - 1].last > range.last)
        add_range(&replacement,
                  (struct lock_range){range.last + 1, each[to - 1].last, each[to - 1].mode});

    if (replacement.count > to - from && replacement.count - (to - from) > room)
        return false;
    replace(ranges, from, to, &replacement);
    return true;
}

/* The first range within `bytes` that has more than `mode`, or NULL. */
static const struct lock_range *stronger(const struct lock_ranges *ranges, struct lock_range bytes,
                                         enum lock_mode mode)
{
    if (lock_ranges_strongest(ranges) <= mode)
        return NULL;
    for (size_t i = search(ranges, bytes.first);
         i < ranges->count && ranges->each[i].first <= bytes.last; i++) {
        if (ranges->each[i].mode > mode)
            return &ranges->each[i];
    }
    return NULL;
}

const struct lock_range *lock_ranges_conflict(const struct lock_ranges *ranges,
                                              struct lock_range wanted)
{
    if (wanted.mode == LOCK_NONE)
        return NULL;
    return stronger(ranges, wanted, wanted.mode == LOCK_SHARED ? LOCK_SHARED : LOCK_NONE);
}

bool lock_ranges_weakened_by(const struct lock_ranges *ranges, struct lock_range range)
{
    return stronger(ranges, range, range.mode);
}

enum lock_mode lock_ranges_strongest(const struct lock_ranges *ranges)
{
    if (ranges->exclusive_count)
        return LOCK_EXCLUSIVE;
    return ranges->count ? LOCK_SHARED : LOCK_NONE;
}
