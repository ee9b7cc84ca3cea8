#include "replication/log/envelope.h"

#include <endian.h>
#include <string.h>

#include "replication/base/checksum.h"

static void put(uint8_t *at, uint32_t value)
{
    value = htole32(value);
    memcpy(at, &value, sizeof value);
}

static uint32_t get(const uint8_t *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return le32toh(value);
}

void log_envelope_finish(uint8_t *record, size_t size, uint32_t id)
{
    assert(size >= LOG_ENVELOPE_BYTES);
    put(record, RECORD_VERSION);
    put(record + 4, id);
    put(record + size - 4, checksum(0, record, size - 4));
}

int log_envelope_open(struct slice record, uint32_t id, struct slice *body)
{
    if (record.size < LOG_ENVELOPE_BYTES ||
        get(record.data + record.size - 4) != checksum(0, record.data, record.size - 4))
        return -EBADMSG;
    if (get(record.data) != RECORD_VERSION)
        return -EPROTONOSUPPORT;
    if (get(record.data + 4) != id)
        return -EMEDIUMTYPE;
    *body = (struct slice){record.data + LOG_ENVELOPE_HEAD_BYTES, record.size - LOG_ENVELOPE_BYTES};
    return 0;
}
