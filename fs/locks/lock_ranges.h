/* The bytes of one file that one owner has locked, split and merged as POSIX says. It serves
 * record_lock.c, and knows neither the kernel nor the node. */
#pragma once

#include "replication/metadata/metadata.h"

struct lock_range {
    uint64_t first, last; /* Both included, and at most INT64_MAX. */
    enum lock_mode mode;
};

/* Zeroed, it is empty. Once it is empty again it holds no memory. */
struct lock_ranges {
    struct lock_range *each; /* In order. None overlap, and those that touch differ in mode. */
    size_t count, capacity;
    size_t exclusive_count;
};

/* Gives these bytes their mode, which may be LOCK_NONE. Returns false, with nothing changed, if
 * that would add more than `room` ranges. */
bool lock_ranges_set(struct lock_ranges *ranges, struct lock_range range, size_t room);

/* The first that keeps another owner from having `wanted`, or NULL. */
const struct lock_range *lock_ranges_conflict(const struct lock_ranges *ranges,
                                              struct lock_range wanted);

/* Whether setting `range` would leave some byte with less than it has. */
bool lock_ranges_weakened_by(const struct lock_ranges *ranges, struct lock_range range);

enum lock_mode lock_ranges_strongest(const struct lock_ranges *ranges);
