/* The framed form of a stream, in which `isrfs consume` reads records with their offsets.
 *
 *     NAME/.from/framed,START/FILE            ends at HW
 *     NAME/.follow/framed,START/FILE          waits for more; poll and O_NONBLOCK work
 *     NAME/.from/framed,OFFSET,EPOCH/FILE     resumes at an envelope's `next` and `epoch`
 *     NAME/.from/framed,OFFSET,EPOCH,ID/FILE  reads the files of cursor ID; FILE may be missing
 *
 * It is a sequence of envelopes, which a read() may cut anywhere. Each is a header and then
 * `length` bytes, so records are exact whatever they hold.
 *
 *     kind 8 | offset 64 | next 64 | epoch 32 | length 32 | bytes
 *
 * A plain stream refuses a START that is beyond HW or before what is kept, and fails if records
 * expire unread or are taken back. This form says so in an envelope, and carries on. Only with
 * EPOCH can it tell that an unclean election has cut the log below OFFSET, if the log has grown
 * again since. */
#pragma once

#include "replication/base/codec.h"

#define FRAMED_PREFIX "framed,"

enum { ENVELOPE_HEADER_BYTES = 25 };

enum envelope_kind {
    ENVELOPE_RECORD, /* The record at `offset`. Only this kind has bytes. */
    ENVELOPE_CAUGHT_UP, /* FILE has no more records below `offset`, which is HW. */
    ENVELOPE_EXPIRED, /* Retention or rm took FILE's records from `offset` up to `next`. */
    ENVELOPE_TAKEN_BACK, /* The log was cut from `offset` to `next`. Offsets are reused. */
};

struct envelope {
    enum envelope_kind kind;
    uint64_t offset;
    uint64_t next; /* Where a reader that has dealt with this envelope resumes. */
    int32_t epoch; /* Of the record before `next`; -1 if there is none or it is not known. */
    uint32_t length; /* BATCH_BYTES_MAX at most. */
};

static inline void envelope_code_header(struct codec *codec, struct envelope *envelope)
{
    uint32_t kind = envelope->kind;
    codec_small(codec, &kind, ENVELOPE_TAKEN_BACK);
    envelope->kind = (enum envelope_kind)kind;
    codec_u64(codec, &envelope->offset);
    codec_u64(codec, &envelope->next);
    codec_i32(codec, &envelope->epoch);
    codec_u32(codec, &envelope->length);
    codec_require(codec, envelope->length <= BATCH_BYTES_MAX);
}

/* Takes the first envelope off `input`, and points `bytes` into that. Returns 0, -EAGAIN if it is
 * not all there yet, or -EPROTO. */
static inline int envelope_take(struct slice *input, struct envelope *envelope,
                                const uint8_t **bytes)
{
    if (input->size < ENVELOPE_HEADER_BYTES)
        return -EAGAIN;
    *envelope = (struct envelope){0};
    struct codec codec = codec_decoder(*input);
    envelope_code_header(&codec, envelope);
    if (codec.failed || codec.input.size < envelope->length)
        return codec.failed ? -EPROTO : -EAGAIN;
    *bytes = codec.input.data;
    *input = (struct slice){*bytes + envelope->length, codec.input.size - envelope->length};
    return 0;
}
