/* The progress record: what a log knows that its journal cannot tell. It is overwritten in place,
 * and seldom synced, so after a power cut it may be old or torn. Both only understate. */
#pragma once

#include "replication/log/epoch_cache.h"
#include "replication/log/folder.h"

struct progress {
    uint64_t hw;
    uint64_t horizon;
    struct epoch_entry latest; /* It matters while that epoch has no record. {-1, -1} if none. */
    bool tail_damaged; /* The next start must check all above HW, whatever the checkpoint says. */
};

int progress_store(struct folder *folder, struct progress progress);

/* Returns -ENOENT if it was never written, and otherwise fails as record_open() and the disk do.
 * On failure `progress` is that of an empty log. */
int progress_load(struct folder *folder, struct progress *progress);
