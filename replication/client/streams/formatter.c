#include "replication/client/streams/formatter.h"

#include <string.h>

#include "replication/base/text.h"
#include "replication/client/streams/json_record.h"

static struct slice cut(struct slice *bytes, size_t size)
{
    struct slice front = {bytes->data, MIN(size, bytes->size)};
    if (front.size > 0)
        *bytes = (struct slice){bytes->data + front.size, bytes->size - front.size};
    return front;
}

static struct slice cut_line(struct slice *bytes)
{
    const uint8_t *newline = memchr(bytes->data, '\n', bytes->size);
    return cut(bytes, newline ? (size_t)(newline - bytes->data) + 1 : bytes->size);
}

static bool between_records(const struct formatter *formatter)
{
    return formatter->head_done == formatter->head.size && formatter->body.size == 0 &&
           !formatter->newline;
}

bool formatter_idle(const struct formatter *formatter)
{
    return formatter->rest.size == 0 && between_records(formatter);
}

void formatter_add_batch(struct formatter *formatter, const struct fetched_batch *batch,
                         const uint8_t *bytes, uint64_t from, const char *name, const char *origin)
{
    assert(formatter_idle(formatter));
    formatter->rest = (struct slice){bytes, batch->length};
    formatter->offset = batch->offset;
    formatter->epoch = batch->epoch;
    formatter->one_record = batch->one_record;
    for (; formatter->offset < from && formatter->rest.size > 0; formatter->offset++)
        cut_line(&formatter->rest);

    formatter->label.size = 0;
    if (formatter->form == FORM_LABELLED)
        buffer_format(&formatter->label, "\t%s\t", text_escape(name).text);
    else if (formatter->form == FORM_JSON)
        json_record_label(&formatter->label, batch->time_ms, name, origin);
}

bool formatter_needs_batch(const struct formatter *formatter)
{
    return formatter->rest.size > 0 || formatter->body.size > 0;
}

/* The body is followed by the rest, which ends the batch. */
void formatter_move_batch(struct formatter *formatter, struct slice bytes)
{
    assert(formatter->body.size + formatter->rest.size <= bytes.size);
    formatter->rest.data = bytes.data + bytes.size - formatter->rest.size;
    formatter->body.data = formatter->rest.data - formatter->body.size;
}

static void set_envelope(struct formatter *formatter, struct envelope envelope)
{
    formatter->head.size = formatter->head_done = 0;
    struct codec codec = codec_encoder(&formatter->head);
    envelope_code_header(&codec, &envelope);
}

void formatter_add_notice(struct formatter *formatter, struct envelope notice)
{
    assert(formatter_idle(formatter) && formatter->form == FORM_FRAMED);
    set_envelope(formatter, notice);
}

/* printf() would take longer than all the rest of a line. */
static void append_decimal(struct buffer *text, uint64_t number)
{
    char digits[20];
    size_t first = sizeof digits;
    do
        digits[--first] = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    buffer_append(text, digits + first, sizeof digits - first);
}

/* Every line gets a label and a newline, also within a record of several: so each line of the
 * output can be parsed, and no writer can forge one. */
static void begin_labelled(struct formatter *formatter)
{
    formatter->head.size = formatter->head_done = 0;
    append_decimal(&formatter->head, formatter->offset);
    buffer_append(&formatter->head, formatter->label.data, formatter->label.size);
    formatter->body = cut_line(&formatter->rest);
    formatter->newline = formatter->body.data[formatter->body.size - 1] != '\n';
    formatter->offset += !formatter->one_record;
}

static struct slice cut_record(struct formatter *formatter)
{
    return formatter->one_record ? cut(&formatter->rest, SIZE_MAX) : cut_line(&formatter->rest);
}

static void begin_json(struct formatter *formatter)
{
    formatter->head.size = formatter->head_done = 0;
    formatter->body = cut_record(formatter);
    formatter->base64 = json_record_begin(&formatter->head, formatter->offset++,
                                          buffer_slice(&formatter->label), formatter->body);
}

static void continue_json(struct formatter *formatter)
{
    formatter->head.size = formatter->head_done = 0;
    json_record_continue(&formatter->head, &formatter->body, formatter->base64);
}

static void begin_framed(struct formatter *formatter)
{
    formatter->body = cut_record(formatter);
    set_envelope(formatter, (struct envelope){
                                .kind = ENVELOPE_RECORD,
                                .offset = formatter->offset,
                                .next = formatter->offset + 1,
                                .epoch = formatter->epoch,
                                .length = (uint32_t)formatter->body.size,
                            });
    formatter->offset++;
}

static void begin_record(struct formatter *formatter)
{
    if (formatter->form == FORM_LABELLED)
        begin_labelled(formatter);
    else if (formatter->form == FORM_JSON)
        begin_json(formatter);
    else if (formatter->form == FORM_FRAMED)
        begin_framed(formatter);
    else
        formatter->body = cut(&formatter->rest, SIZE_MAX);
}

void formatter_emit(struct formatter *formatter, struct buffer *output, size_t size)
{
    while (output->size < size && !formatter_idle(formatter)) {
        if (between_records(formatter))
            begin_record(formatter);
        else if (formatter->form == FORM_JSON && formatter->head_done == formatter->head.size)
            continue_json(formatter);

        struct slice head = buffer_slice(&formatter->head);
        cut(&head, formatter->head_done);
        head = cut(&head, size - output->size);
        buffer_append(output, head.data, head.size);
        formatter->head_done += head.size;
        if (formatter->form == FORM_JSON)
            continue;

        struct slice body = cut(&formatter->body, size - output->size);
        buffer_append(output, body.data, body.size);
        if (formatter->newline && output->size < size) {
            buffer_append(output, "\n", 1);
            formatter->newline = false;
        }
    }
}

static void code_size(struct codec *codec, size_t *size)
{
    uint32_t value = (uint32_t)*size;
    codec_u32(codec, &value);
    *size = value;
}

void formatter_code(struct codec *codec, struct formatter *formatter)
{
    codec_small(codec, &formatter->form, FORM_FRAMED);
    code_size(codec, &formatter->rest.size);
    codec_u64(codec, &formatter->offset);
    codec_i32(codec, &formatter->epoch);
    codec_flags(codec, 3,
                (bool *const[]){&formatter->one_record, &formatter->newline, &formatter->base64});
    codec_buffer(codec, &formatter->label);
    codec_buffer(codec, &formatter->head);
    code_size(codec, &formatter->head_done);
    code_size(codec, &formatter->body.size);
    codec_require(codec, formatter->head_done <= formatter->head.size);
}

void formatter_free(struct formatter *formatter)
{
    buffer_free(&formatter->label);
    buffer_free(&formatter->head);
}
