#include "replication/log/entry.h"

#include <endian.h>
#include <string.h>

#include "replication/log/envelope.h"

/* Little-endian. It is laid out as a structure, because the codec's call per field would cost more
 * than the rest of a small append. */
struct __attribute__((packed)) body {
    uint64_t base_offset;
    uint64_t time_ms;
    uint64_t file;
    uint64_t position;
    uint64_t sequence;
    uint32_t record_count;
    uint32_t epoch;
    uint32_t length;
    uint32_t checksum;
    uint32_t partial_sum;
    uint32_t incarnation;
    uint16_t producer;
    uint16_t flags;
};

static_assert(sizeof(struct body) + LOG_ENVELOPE_BYTES == ENTRY_BYTES, "the stored size");

bool entry_valid_batch(const struct batch *batch)
{
    return batch->base_offset < LOG_NUMBER_MAX && batch->position < LOG_NUMBER_MAX &&
           batch->record_count > 0 && batch->epoch >= 0 && batch->producer.node <= NODES_MAX &&
           batch_well_formed(batch);
}

void entry_encode(const struct entry *entry, uint32_t id, uint8_t bytes[ENTRY_BYTES])
{
    const struct batch *batch = &entry->batch;
    struct body body = {
        .base_offset = htole64(batch->base_offset),
        .time_ms = htole64((uint64_t)batch->time_ms),
        .file = htole64(batch->file),
        .position = htole64(batch->position),
        .sequence = htole64(batch->sequence),
        .record_count = htole32(batch->record_count),
        .epoch = htole32((uint32_t)batch->epoch),
        .length = htole32(batch->length),
        .checksum = htole32(batch->checksum),
        .partial_sum = htole32(entry->partial_sum),
        .incarnation = htole32(batch->producer.incarnation),
        .producer = htole16((uint16_t)batch->producer.node),
        .flags = htole16((uint16_t)batch->flags),
    };
    memcpy(bytes + LOG_ENVELOPE_HEAD_BYTES, &body, sizeof body);
    log_envelope_finish(bytes, ENTRY_BYTES, id);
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
        .time_ms = (int64_t)le64toh(body.time_ms),
        .file = le64toh(body.file),
        .position = le64toh(body.position),
        .sequence = le64toh(body.sequence),
        .record_count = le32toh(body.record_count),
        .epoch = (int32_t)le32toh(body.epoch),
        .length = le32toh(body.length),
        .checksum = le32toh(body.checksum),
        .producer = {le16toh(body.producer), le32toh(body.incarnation)},
        .flags = le16toh(body.flags),
    };
    return entry_valid_batch(&entry->batch) ? 0 : -EBADMSG;
}
