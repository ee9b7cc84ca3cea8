/* Chooses a leader by comparing logs, when no ISR or ELR member is left to elect. No I/O.
 * unclean_recovery.c calls it. Of two logs, the higher is the one whose last record has the later
 * epoch, or else the longer. */
#pragma once

#include "replication/metadata/metadata.h"
#include "replication/wire/epoch_cache.h"

/* What one replica holds, all of it flushed. */
struct candidate {
    node_id node;
    uint64_t leo;
    uint64_t hw;
    struct epoch_cache epochs; /* Its latest entries, at least. */
};

/* An election that loses no synced record. Any replica in `last_known` may be the only one with the
 * newest of those, so all of them must have answered. The winner is the highest log that extends
 * the highest of theirs. Another replica may have a later epoch and yet lack those records, so it
 * does not win by that alone. Returns NULL if these conditions are not met, or the ISR or ELR has
 * members. */
const struct candidate *candidate_recover(const struct leadership *leadership,
                                          const struct candidate *candidates, size_t count);

/* An unclean election: the highest log among the `eligible`, or NULL if none answered. */
const struct candidate *candidate_highest(const struct candidate *candidates, size_t count,
                                          nodeset eligible);
