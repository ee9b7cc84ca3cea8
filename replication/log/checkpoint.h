/* The checkpoint: the ledger, the segments and the epochs, as far as they are durable. No I/O.
 *
 * It holds the ledger at HW and at its *reach*, where replay starts. The two are the same unless
 * the uncommitted tail is long, because a truncation below the reach has to replace it at once. */
#pragma once

#include "replication/log/journal.h"
#include "replication/log/summary.h"
#include "replication/wire/epoch_cache.h"

enum { CHECKPOINT_BYTES_MAX = 128 * MIB };

/* The parts of a log that a checkpoint is made from, or read into. */
struct checkpoint {
    uint32_t id;
    struct log_summary *summary;
    struct journal *journal;
    struct epoch_cache *epochs;
};

/* `output` starts empty. */
void checkpoint_encode(struct checkpoint checkpoint, enum view reach, struct buffer *output);

/* Fills in empty parts, with the reach as the ledger's LEO. It fails as log_envelope_open() does,
 * and then leaves them empty. */
int checkpoint_decode(struct slice input, struct checkpoint checkpoint);

/* Empties the parts again. */
void checkpoint_discard(struct checkpoint checkpoint);
