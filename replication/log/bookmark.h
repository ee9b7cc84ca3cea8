/* The bookmark: what a log knows that its journal cannot tell. Each commit overwrites it in place,
 * and it is seldom synced. So after a power cut it may be old or torn, and either only gives too
 * low a HW. */
#pragma once

#include "replication/log/dir.h"
#include "replication/wire/epoch_cache.h"

struct bookmark {
    uint64_t hw;
    uint64_t shown_hw;
    struct epoch_entry latest; /* It matters while that epoch has no record. {-1, -1} if none. */
    bool tail_damaged; /* The next start must check all above HW, whatever the checkpoint says. */
};

int bookmark_store(struct log_dir *dir, struct bookmark bookmark);

/* Returns -ENOENT if it was never written, and otherwise fails as log_envelope_open() and the disk
 * do. On failure `bookmark` is that of an empty log. */
int bookmark_load(struct log_dir *dir, struct bookmark *bookmark);
