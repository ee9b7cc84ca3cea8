/* The envelope of every binary format in a log: journal entries, the checkpoint and the bookmark.
 * Later versions must keep it, for it is what tells a newer format from a damaged one.
 *
 *     | version: 4 | partition id: 4 | body | CRC32C of all before it: 4 |
 */
#pragma once

#include "replication/base/codec.h"

enum {
    LOG_ENVELOPE_VERSION = 2,
    LOG_ENVELOPE_HEAD_BYTES = 8,
    LOG_ENVELOPE_BYTES = LOG_ENVELOPE_HEAD_BYTES + 4
};

/* Fills in the envelope around a body that is already in place. */
void log_envelope_finish(uint8_t *envelope, size_t size, uint32_t id);

/* Points `body` into the envelope. Returns 0, -EBADMSG (damaged), -EPROTONOSUPPORT (an unknown
 * version) or -EMEDIUMTYPE (another partition's). */
int log_envelope_open(struct slice envelope, uint32_t id, struct slice *body);

/* Of an envelope that has been opened. Release 1.0.0 wrote version 1. */
uint32_t log_envelope_version(const uint8_t *envelope);

/* Whether such a result means a sound envelope that is not ours to read. */
static inline bool log_envelope_foreign(int rc)
{
    return rc == -EPROTONOSUPPORT || rc == -EMEDIUMTYPE;
}
