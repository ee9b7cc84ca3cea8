/* One owner's fcntl() locks in the ledger, for record_lock.c. The value is a series of changes, so
 * that a lock costs the same however many the owner has. It is written anew when it has grown long.
 */
#pragma once

#include "fs/locks/lock_ranges.h"
#include "fs/saved.h"

struct range_change {
    uint64_t owner;
    uint64_t fh; /* The id of the handle of the owner's latest lock. */
    int32_t pid;
    holder_id user;
    struct lock_range range;
};

struct saved_ranges {
    uint64_t key;
    size_t change_count;
};

/* `ranges` are the owner's after the change. */
void saved_ranges_add(struct saved_ranges *saved, struct ledger *ledger, struct range_change change,
                      const struct lock_ranges *ranges);

/* Decodes the next change. Returns false at the end. */
bool saved_ranges_next(struct codec *codec, struct range_change *change);
