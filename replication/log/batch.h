/* A batch: the whole lines of one write, or of several queued ones. It is the unit that the log
 * stores, the leader sends and HW passes. */
#pragma once

#include "replication/base/base.h"

enum batch_flag {
    BATCH_ONE_RECORD = 1 << 0, /* framing=write: newlines in it do not separate records. */
    BATCH_REMOVED = 1 << 1, /* Its file is gone, so it keeps its length but has no payload. */
    BATCH_FLAGS = BATCH_ONE_RECORD | BATCH_REMOVED,
};

struct batch {
    uint64_t base_offset;
    uint32_t record_count; /* At least 1. */
    int32_t epoch;
    int64_t time_ms; /* Never less than the previous batch's. */
    uint64_t file;
    uint64_t position; /* Of its first byte in the file. */
    uint32_t length; /* 1 to BATCH_BYTES_MAX. */
    uint32_t checksum; /* Of the payload. */
    uint32_t flags;
    node_id producer;
    uint32_t incarnation;
    uint64_t sequence;
};

static inline uint64_t batch_end(const struct batch *batch)
{
    return batch->base_offset + batch->record_count;
}
