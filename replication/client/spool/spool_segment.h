/* The files of the spool, and the records in them. No I/O.
 *
 *     DATA/spool/PARTITION.SERIAL.RUN.v1[.unsent]
 *
 * A *run* is a random number for the process that wrote the segment. Each write is one record of
 * base/ledger_record.h, whose key is the rotation chain, and whose body is:
 *
 *     | user: 4 | sequence: 8 | time in ms: 8 | lines |
 *
 * The sequence counts the bytes that this run has spooled for that chain, these included. */
#pragma once

#include "replication/base/ledger_record.h"
#include "replication/base/memory.h"
#include "replication/wire/producer_id.h"

enum { SPOOL_RECORD_HEAD_BYTES = LEDGER_RECORD_HEAD_BYTES + 20 };

struct spool_segment_name {
    uint32_t partition;
    uint64_t serial; /* Later segments have higher ones. */
    uint64_t run;
    bool unsent; /* Nothing of it has been sent. It loses this suffix, durably, before any is. */
};

struct spool_record {
    uint64_t chain;
    uint32_t user;
    uint64_t sequence;
    int64_t time_ms;
    bool one_record;
    struct slice lines;
};

/* Released with free(). */
char *spool_segment_path(const char *directory, const struct spool_segment_name *name);

/* Whether `text` is the name of a segment of this version. */
bool spool_segment_parse_name(const char *text, struct spool_segment_name *name);

/* Replaces `output` with the record for that place. Its lines are `start` and then `record->lines`.
 */
void spool_record_encode(const struct spool_segment_name *name, uint64_t offset,
                         const struct spool_record *record, struct slice start,
                         struct buffer *output);

/* Reads what `input` begins with, which is at `offset` in a segment of `segment_size`. Returns:
 *
 *     0           A record of `*size` bytes.
 *     -EBADMSG    `*size` bytes are damaged. `record` has what is left of lines there, and their
 *                 chain if that is known, or else 0.
 *     -EAGAIN     It takes `*size` bytes of input to tell. The segment has that many. */
int spool_record_decode(const struct spool_segment_name *name, uint64_t offset,
                        uint64_t segment_size, struct slice input, struct spool_record *record,
                        size_t *size);

/* The sequence for `size` more bytes, after `last`. */
uint64_t spool_next_sequence(uint64_t last, size_t size);

/* A leader's sequences are shorter than the spool's. The rest goes into the producer's id. */
struct spool_producer {
    producer_id id;
    uint64_t run; /* Differs where the leader would not keep a chain's batches in order. */
    uint64_t sequence;
};

struct spool_producer spool_producer_of(uint64_t run, const struct spool_record *record);
