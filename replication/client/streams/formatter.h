/* Turns a fetcher's batches into the bytes of a stream, as many at a time as a reader has room for.
 * It copies nothing until then, so its memory does not depend on the size of a record. No I/O. */
#pragma once

#include "replication/client/streams/framed_format.h"
#include "replication/wire/fetch_result.h"

enum form {
    FORM_PLAIN,
    FORM_LABELLED, /* OFFSET<tab>FILE<tab>line */
    FORM_JSON, /* See json_record.h. */
    FORM_FRAMED, /* See envelope.h. */
};

/* The owner sets the form, and zeroes the rest. */
struct formatter {
    enum form form;

    /* The records that have not been begun. */
    struct slice rest;
    uint64_t offset;
    int32_t epoch;
    bool one_record;
    struct buffer label;

    /* What is left of the current record: its label or envelope, its bytes, and any added
     * newline. As JSON, its bytes pass through the head, a piece at a time. */
    struct buffer head;
    size_t head_done;
    struct slice body;
    bool newline;
    bool base64;
};

bool formatter_idle(const struct formatter *formatter);

/* These two need it idle. The bytes must last until it is idle again; records below `from` are left
 * out, `name` is for FORM_LABELLED and FORM_JSON, and `origin` for the latter. */
void formatter_add_batch(struct formatter *formatter, const struct fetched_batch *batch,
                         const uint8_t *bytes, uint64_t from, const char *name, const char *origin);
void formatter_add_notice(struct formatter *formatter, struct envelope notice);

/* Whether any of its batch's bytes are still to be emitted. */
bool formatter_needs_batch(const struct formatter *formatter);

/* Those bytes are now in another copy of the batch. */
void formatter_move_batch(struct formatter *formatter, struct slice bytes);

/* Appends until it is idle, or `output` holds `size` bytes. */
void formatter_emit(struct formatter *formatter, struct buffer *output, size_t size);

/* Covers all but the bytes of its batch, which formatter_move_batch() gives to a decoded one. */
void formatter_code(struct codec *codec, struct formatter *formatter);

void formatter_free(struct formatter *formatter);
