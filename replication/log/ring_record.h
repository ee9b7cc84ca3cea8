/* The records of the write-ahead ring. ring.c encodes them, and ring_contents.c decodes them. No
 * I/O. */
#pragma once

#include "replication/base/codec.h"
#include "replication/log/entry.h"
#include "replication/wire/epoch_cache.h"

/* Names a log. A stray directory may have the id of another name's log. */
struct ring_key {
    uint32_t id;
    uint32_t name_sum;
};

/* A batch, with the place of its entry in the journal. */
struct ring_batch {
    uint64_t segment; /* Its base offset. It is of generation 0. */
    uint64_t position;
    struct entry entry;
    const uint8_t *payload; /* Unless it is BATCH_REMOVED. */
};

/* Where a log ends after a truncation, a new epoch or a recovery. The log's earlier batches from
 * `leo` on are void. */
struct ring_end {
    uint64_t leo;
    struct epoch_entry latest; /* As in struct bookmark. */
};

enum ring_record_kind { RING_BATCH, RING_END };

struct ring_record {
    enum ring_record_kind kind;
    struct ring_key key;
    uint32_t end_count; /* The log's earlier RING_END records. It shows if damage has taken one. */
    union {
        struct ring_batch batch;
        struct ring_end end;
    };
};

struct ring_key ring_key_of(const char *name, uint32_t id);

/* A decoded payload points into the input. */
void ring_record_code(struct codec *codec, struct ring_record *record);
