/* Who sent a batch. The client numbers its batches under one id, and the log keeps each producer's
 * last sequence, so that a leader can tell a batch that is sent again from a new one.
 *
 * An id is a random number. A mount keeps its own through restarts of its node, and a new mount
 * takes a new one. The lines that one process spools for one file have an id of their own. */
#pragma once

#include "replication/base/base.h"

/* 0 for none: a merged batch may not know its producer. */
typedef uint64_t producer_id;

/* No sequence reaches this. */
#define SEQUENCE_MAX ((uint64_t)1 << 48)

enum {
    /* For so long a batch can be sent again, and be known for a duplicate. */
    PRODUCER_RETRY_MS = 7 * 24 * 3600 * 1000,

    /* A log forgets a producer whose last batch is so much older than its own. The extra day allows
     * for the difference between the producer's clock and the leader's. */
    PRODUCER_EXPIRY_MS = PRODUCER_RETRY_MS + 24 * 3600 * 1000,
};

static inline uint64_t producer_id_scramble(uint64_t value)
{
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

/* What a log calls a client's producer. Whoever could send under another's id could have that one's
 * batches dropped as duplicates. So no id is ever shown to a client, and the same id from two
 * origins is two producers. */
static inline producer_id producer_id_of_client(uint32_t client, producer_id id)
{
    producer_id mixed = producer_id_scramble(id ^ producer_id_scramble(client)) + id;
    return mixed ? mixed : 1;
}
