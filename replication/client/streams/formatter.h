/* Turns batches into the bytes of a stream, as many at a time as a reader has room for. It copies
 * nothing until then, so its memory does not depend on what it renders. No I/O. */
#pragma once

#include "replication/client/streams/envelope.h"
#include "replication/wire/fetch_result.h"

enum form {
    FORM_PLAIN,
    FORM_LABELLED, /* OFFSET<tab>FILE<tab>line */
    FORM_FRAMED, /* See envelope.h. */
};

/* The owner sets the form, and zeroes the rest. */
struct rendering {
    enum form form;

    /* The records that have not been begun. */
    struct slice rest;
    uint64_t offset;
    int32_t epoch;
    bool one_record;
    struct buffer label;

    /* What is left of the one that has. */
    struct buffer head;
    size_t head_done;
    struct slice body;
    bool newline;
};

bool rendering_idle(const struct rendering *rendering);

/* These two need it idle. The bytes must last until it is idle again; records below `from` are left
 * out, and `name` is for FORM_LABELLED. */
void rendering_add_passage(struct rendering *rendering, const struct passage *passage,
                           const uint8_t *bytes, uint64_t from, const char *name);
void rendering_add_notice(struct rendering *rendering, struct envelope notice);

/* Appends until it is idle, or `output` holds `size` bytes. */
void rendering_emit(struct rendering *rendering, struct buffer *output, size_t size);

void rendering_free(struct rendering *rendering);
