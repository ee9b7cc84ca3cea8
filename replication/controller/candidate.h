/* Choosing a leader by comparing logs, when no ISR or ELR member is left to elect. No I/O. */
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

/* A recovery election. Any of the last known may be the only one with the newest synced records,
 * so all of them must have answered. The winner is the highest log that extends the highest of
 * theirs: an outsider's later epoch alone proves nothing. Returns NULL if it cannot be held. */
const struct candidate *candidate_recover(const struct leadership *leadership,
                                          const struct candidate *candidates, size_t count);

/* An unclean election: the highest log among the `eligible`, or NULL if none answered. */
const struct candidate *candidate_highest(const struct candidate *candidates, size_t count,
                                          nodeset eligible);
