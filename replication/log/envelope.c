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

void log_envelope_finish(uint8_t *envelope, size_t size, uint32_t id)
{
    assert(size >= LOG_ENVELOPE_BYTES);
    put(envelope, LOG_ENVELOPE_VERSION);
    put(envelope + 4, id);
    put(envelope + size - 4, checksum(0, envelope, size - 4));
}

int log_envelope_open(struct slice envelope, uint32_t id, struct slice *body)
{
    if (envelope.size < LOG_ENVELOPE_BYTES ||
        get(envelope.data + envelope.size - 4) != checksum(0, envelope.data, envelope.size - 4))
        return -EBADMSG;
    if (get(envelope.data) == 0 || get(envelope.data) > LOG_ENVELOPE_VERSION)
        return -EPROTONOSUPPORT;
    if (get(envelope.data + 4) != id)
        return -EMEDIUMTYPE;
    *body =
        (struct slice){envelope.data + LOG_ENVELOPE_HEAD_BYTES, envelope.size - LOG_ENVELOPE_BYTES};
    return 0;
}

uint32_t log_envelope_version(const uint8_t *envelope)
{
    return get(envelope);
}
