/* Which files a fetch request selects. metadata/file_filter.h makes and interprets one. */
#pragma once

#include "replication/base/base.h"

/* Zeroed, it selects every file. */
struct file_filter {
    uint64_t id;
    bool chain; /* Whether `id` is a rotation chain's or a single file's. */

    /* If set, the cursor's files are selected, and `id` is only the one that was opened, or 0. */
    uint64_t cursor;
};
