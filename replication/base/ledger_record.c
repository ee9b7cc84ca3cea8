#include "replication/base/ledger_record.h"

#include <endian.h>
#include <string.h>

#include "replication/base/checksum.h"

/* Little-endian. It is laid out as a structure, because every write makes several. */
struct __attribute__((packed)) head {
    uint32_t checksum;
    uint32_t body_checksum;
    uint32_t body_size;
    uint16_t kind;
    uint64_t key;
};

static_assert(sizeof(struct head) == LEDGER_RECORD_HEAD_BYTES, "the stored size");

static uint32_t head_checksum(const struct head *head, uint64_t seed)
{
    return checksum((uint32_t)(seed ^ seed >> 32), (const uint8_t *)head + sizeof head->checksum,
                    sizeof *head - sizeof head->checksum);
}

void ledger_record_finish(uint8_t *head, uint64_t seed, uint16_t kind, uint64_t key,
                          size_t body_size)
{
    assert(kind != 0 && body_size <= UINT32_MAX);
    struct head fields = {
        .body_checksum = htole32(checksum(0, head + sizeof fields, body_size)),
        .body_size = htole32((uint32_t)body_size),
        .kind = htole16(kind),
        .key = htole64(key),
    };
    fields.checksum = htole32(head_checksum(&fields, seed));
    memcpy(head, &fields, sizeof fields);
}

struct ledger_record ledger_record_at(const uint8_t *head)
{
    struct head fields;
    memcpy(&fields, head, sizeof fields);
    return (struct ledger_record){le16toh(fields.kind),
                                  le64toh(fields.key),
                                  {head + sizeof fields, le32toh(fields.body_size)}};
}

int ledger_record_open(struct slice input, uint64_t seed, struct ledger_record *record)
{
    struct head fields;
    *record = (struct ledger_record){0};
    if (input.size < sizeof fields)
        return -EAGAIN;
    memcpy(&fields, input.data, sizeof fields);
    if (!fields.kind || le32toh(fields.checksum) != head_checksum(&fields, seed))
        return -EBADMSG;

    *record = ledger_record_at(input.data);
    if (record->body.size > input.size - sizeof fields)
        return -EAGAIN;
    bool sound = le32toh(fields.body_checksum) == checksum(0, record->body.data, record->body.size);
    return sound ? 0 : -EILSEQ;
}
