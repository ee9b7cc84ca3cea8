#include "replication/log/entry.h"

#include <endian.h>
#include <string.h>

#include "replication/log/envelope.h"

/* Little-endian. It is laid out as a structure, because the codec's call per field would cost more
 * than the rest of a small append. */
struct __attribute__((packed)) body {
    uint64_t base_offset;
    uint8_t time_ms[6];
    uint16_t origin_high;
    uint64_t file;
    uint64_t position;
    uint8_t sequence[6];
    uint16_t origin_low;
    uint32_t record_count;
    uint32_t epoch;
    uint8_t length[3];
    uint8_t flags;
    uint32_t checksum;
    uint32_t partial_sum;
    uint64_t producer;
};

static_assert(sizeof(struct body) + LOG_ENVELOPE_BYTES == ENTRY_BYTES, "the stored size");

static void put(uint8_t *field, size_t size, uint64_t value)
{
    value = htole64(value);
    memcpy(field, &value, size);
}

static uint64_t get(const uint8_t *field, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, field, size);
    return le64toh(value);
}

bool entry_valid_batch(const struct batch *batch)
{
    return batch->base_offset < LOG_NUMBER_MAX && batch->position < LOG_NUMBER_MAX &&
           batch->record_count > 0 && batch->epoch >= 0 && batch_well_formed(batch);
}

void entry_encode(const struct entry *entry, uint32_t id, uint8_t bytes[ENTRY_BYTES])
{
    const struct batch *batch = &entry->batch;
    struct body body = {
        .base_offset = htole64(batch->base_offset),
        .origin_high = htole16((uint16_t)(batch->origin >> 16)),
        .file = htole64(batch->file),
        .position = htole64(batch->position),
        .origin_low = htole16((uint16_t)batch->origin),
        .record_count = htole32(batch->record_count),
        .epoch = htole32((uint32_t)batch->epoch),
        .flags = (uint8_t)batch->flags,
        .checksum = htole32(batch->checksum),
        .partial_sum = htole32(entry->partial_sum),
        .producer = htole64(batch->producer),
    };
    put(body.time_ms, sizeof body.time_ms, (uint64_t)batch->time_ms);
    put(body.sequence, sizeof body.sequence, batch->sequence);
    put(body.length, sizeof body.length, batch->length);
    memcpy(bytes + LOG_ENVELOPE_HEAD_BYTES, &body, sizeof body);
    log_envelope_finish(bytes, ENTRY_BYTES, id);
}

/* Version 1 has zeros where the origin and the flags are now. Where the producer is, it has the
 * sender's incarnation 32, its node 16 and the flags 16. */
static void convert_version_1(struct batch *batch)
{
    batch->flags = (uint16_t)(batch->producer >> 48);
    batch->origin = (uint16_t)(batch->producer >> 32);
    batch->producer &= ((uint64_t)1 << 48) - 1;
}

int entry_decode(const uint8_t bytes[ENTRY_BYTES], uint32_t id, struct entry *entry)
{
    struct slice stored;
    int rc = log_envelope_open((struct slice){bytes, ENTRY_BYTES}, id, &stored);
    if (rc < 0)
        return rc;

    struct body body;
    memcpy(&body, stored.data, sizeof body);
    entry->partial_sum = le32toh(body.partial_sum);
    entry->batch = (struct batch){
        .base_offset = le64toh(body.base_offset),
        .time_ms = (int64_t)get(body.time_ms, sizeof body.time_ms),
        .file = le64toh(body.file),
        .position = le64toh(body.position),
        .sequence = get(body.sequence, sizeof body.sequence),
        .record_count = le32toh(body.record_count),
        .epoch = (int32_t)le32toh(body.epoch),
        .length = (uint32_t)get(body.length, sizeof body.length),
        .checksum = le32toh(body.checksum),
        .origin = (uint32_t)le16toh(body.origin_high) << 16 | le16toh(body.origin_low),
        .producer = le64toh(body.producer),
        .flags = body.flags,
    };
    if (log_envelope_version(bytes) == 1)
        convert_version_1(&entry->batch);
    return entry_valid_batch(&entry->batch) ? 0 : -EBADMSG;
}
