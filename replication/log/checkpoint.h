/* The checkpoint: the summary, the segments and the epochs, as far as they are durable. A flush
 * encodes it, and recovery decodes it.
 *
 * It holds the summary at HW and at the *recovery point*, where replay starts. The two are the same
 * unless the uncommitted tail is long, because a truncation below the recovery point has to replace
 * the checkpoint at once. */
#pragma once

#include "replication/log/journal.h"
#include "replication/log/summary.h"
#include "replication/wire/epoch_cache.h"

enum { CHECKPOINT_BYTES_MAX = 128 * MIB };

/* What a checkpoint is made from, or read into. */
struct checkpoint {
    uint32_t id;
    struct log_summary *summary;
    struct journal *journal;
    struct epoch_cache *epochs;
};

/* `output` starts empty. */
void checkpoint_encode(struct checkpoint checkpoint, enum view recovery_point,
                       struct buffer *output);

/* Fills in an empty summary, journal and cache, with the recovery point as LEO. It fails as
 * log_envelope_open() does, and then leaves them empty. */
int checkpoint_decode(struct slice input, struct checkpoint checkpoint);

struct checkpoint_offsets {
    uint64_t hw;
    uint64_t recovery_point;
};

/* Reads those of the checkpoint in a directory. Both are 0 after an error. */
int checkpoint_load_offsets(struct log_dir *dir, struct checkpoint_offsets *offsets);

/* Empties all three again. */
void checkpoint_discard(struct checkpoint checkpoint);
