/* The records in which a mount saves what must outlive its node: those of a ledger, in memory, and
 * those of the spool, on the disk. No I/O and no allocation.
 *
 *     | CRC32C of the head's rest: 4 | CRC32C of the body: 4 | size of the body: 4 |
 *     | kind: 2 | key: 8 | body |
 *
 * The first checksum also covers a *seed*, which the caller derives from the record's place. So a
 * search for the next record after damage takes neither a stale one nor a user's bytes for it. */
#pragma once

#include "replication/base/base.h"

enum { LEDGER_RECORD_HEAD_BYTES = 22 };

struct ledger_record {
    uint16_t kind;
    uint64_t key;
    struct slice body;
};

/* Fills in the head, before a body of `body_size` bytes that is already in place. */
void ledger_record_finish(uint8_t *head, uint64_t seed, uint16_t kind, uint64_t key,
                          size_t body_size);

/* Reads the record with which `input` begins. Returns 0, -EBADMSG if there is none, -EAGAIN if
 * `input` ends before it does, or -EILSEQ if only its body is damaged. With the last two,
 * `record->body.size` is the size that the body should have, if the head is whole. */
int ledger_record_open(struct slice input, uint64_t seed, struct ledger_record *record);

/* The same without any check, for a record that this process has written or checked. */
struct ledger_record ledger_record_at(const uint8_t *head);
