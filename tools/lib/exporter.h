/* Reads a partition from a mount, as the stream of copy.h. `isrfs mirror` and `backup` call it. */
#pragma once

#include "tools/lib/copy.h"
#include "tools/lib/transfer_link.h"

/* The caller opens the link, and zeroes the rest. To go on with a copy, it sets what that has. */
struct exporter {
    struct transfer_link link;
    struct log_point position;
    uint64_t index; /* No manifest may be older. */
    bool gapless; /* The copy has been whole, so it stops rather than skip what has expired. */

    uint64_t lag; /* The offsets that the copy lacked when the last round began. */
    size_t file_count; /* In that round. */
    uint64_t missed_count; /* Records that were removed before a copy that is gapless had them. */
};

/* Describes the source, and refuses one that is itself half made. The caller frees the manifest. */
int exporter_describe(struct exporter *exporter, struct manifest *manifest,
                      struct problem *problem);

/* Passes on rounds until the copy is whole, and then the end. */
int exporter_run(struct exporter *exporter, struct copy *copy, struct problem *problem);
