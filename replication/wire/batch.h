/* A batch: the whole lines of one write, or of several queued ones. It is the unit that the log
 * stores, the leader sends and HW passes. */
#pragma once

#include "replication/wire/producer_id.h"

enum batch_flag {
    BATCH_ONE_RECORD = 1 << 0, /* framing=write: newlines in it do not separate records. */
    BATCH_REMOVED = 1 << 1, /* Its file is gone, so it keeps its length but has no payload. */

    /* Comes with BATCH_REMOVED. It stands for a run of batches of removed files, so it has no
     * position, length or checksum. Its other fields are the last one's. If that was not known, it
     * has no origin and no producer, and its time may be earlier. */
    BATCH_MERGED = 1 << 2,

    BATCH_FLAGS = BATCH_ONE_RECORD | BATCH_REMOVED | BATCH_MERGED,
};

/* No time reaches this, which is in the year 10889. */
#define BATCH_TIME_MS_MAX ((uint64_t)1 << 48)

struct batch {
    uint64_t base_offset;
    uint32_t record_count; /* At least 1. */
    int32_t epoch;
    int64_t time_ms; /* Never less than the previous batch's. */
    uint64_t file;
    uint64_t position; /* Of its first byte in the file. */
    uint32_t length; /* 1 to BATCH_BYTES_MAX, unless it is merged. */
    uint32_t checksum; /* Of the payload. */
    uint32_t flags;
    uint32_t origin; /* Whose certificate its sender had. A node's number, or a client's id. */
    producer_id producer;
    uint64_t sequence;
};

static inline uint64_t batch_end(const struct batch *batch)
{
    return batch->base_offset + batch->record_count;
}

/* Whether its numbers fit a journal entry, and its flags, position and length suit each other. */
static inline bool batch_well_formed(const struct batch *batch)
{
    if (batch->sequence >= SEQUENCE_MAX || (uint64_t)batch->time_ms >= BATCH_TIME_MS_MAX)
        return false;
    if (batch->flags & BATCH_MERGED)
        return batch->flags == (BATCH_MERGED | BATCH_REMOVED) && !batch->position && !batch->length;
    return !(batch->flags & ~(uint32_t)BATCH_FLAGS) && batch->length > 0 &&
           batch->length <= BATCH_BYTES_MAX;
}

/* The merged batch that runs from `base_offset` to the end of `last`. */
static inline struct batch batch_merged(uint64_t base_offset, const struct batch *last)
{
    struct batch merged = *last;
    merged.base_offset = base_offset;
    merged.record_count = (uint32_t)(batch_end(last) - base_offset);
    merged.position = merged.length = merged.checksum = 0;
    merged.flags = BATCH_MERGED | BATCH_REMOVED;
    return merged;
}
