#include "replication/client/streams/formatter.h"

#include <string.h>

#include "replication/base/text.h"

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

static bool between_records(const struct rendering *rendering)
{
    return rendering->head_done == rendering->head.size && rendering->body.size == 0 &&
           !rendering->newline;
}

bool rendering_idle(const struct rendering *rendering)
{
    return rendering->rest.size == 0 && between_records(rendering);
}

void rendering_add_passage(struct rendering *rendering, const struct passage *passage,
                           const uint8_t *bytes, uint64_t from, const char *name)
{
    assert(rendering_idle(rendering));
    rendering->rest = (struct slice){bytes, passage->length};
    rendering->offset = passage->offset;
    rendering->epoch = passage->epoch;
    rendering->one_record = passage->one_record;
    for (; rendering->offset < from && rendering->rest.size > 0; rendering->offset++)
        cut_line(&rendering->rest);

    rendering->label.size = 0;
    if (rendering->form == FORM_LABELLED)
        buffer_format(&rendering->label, "\t%s\t", text_escape(name).text);
}

static void set_envelope(struct rendering *rendering, struct envelope envelope)
{
    rendering->head.size = rendering->head_done = 0;
    struct codec codec = codec_encoder(&rendering->head);
    envelope_code_header(&codec, &envelope);
}

void rendering_add_notice(struct rendering *rendering, struct envelope notice)
{
    assert(rendering_idle(rendering) && rendering->form == FORM_FRAMED);
    set_envelope(rendering, notice);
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
static void begin_labelled(struct rendering *rendering)
{
    rendering->head.size = rendering->head_done = 0;
    append_decimal(&rendering->head, rendering->offset);
    buffer_append(&rendering->head, rendering->label.data, rendering->label.size);
    rendering->body = cut_line(&rendering->rest);
    rendering->newline = rendering->body.data[rendering->body.size - 1] != '\n';
    rendering->offset += !rendering->one_record;
}

static void begin_framed(struct rendering *rendering)
{
    rendering->body =
        rendering->one_record ? cut(&rendering->rest, SIZE_MAX) : cut_line(&rendering->rest);
    set_envelope(rendering, (struct envelope){
                                .kind = ENVELOPE_RECORD,
                                .offset = rendering->offset,
                                .next = rendering->offset + 1,
                                .epoch = rendering->epoch,
                                .length = (uint32_t)rendering->body.size,
                            });
    rendering->offset++;
}

static void begin_record(struct rendering *rendering)
{
    if (rendering->form == FORM_LABELLED)
        begin_labelled(rendering);
    else if (rendering->form == FORM_FRAMED)
        begin_framed(rendering);
    else
        rendering->body = cut(&rendering->rest, SIZE_MAX);
}

void rendering_emit(struct rendering *rendering, struct buffer *output, size_t size)
{
    while (output->size < size && !rendering_idle(rendering)) {
        if (between_records(rendering))
            begin_record(rendering);

        struct slice head = buffer_slice(&rendering->head);
        cut(&head, rendering->head_done);
        head = cut(&head, size - output->size);
        buffer_append(output, head.data, head.size);
        rendering->head_done += head.size;

        struct slice body = cut(&rendering->body, size - output->size);
        buffer_append(output, body.data, body.size);
        if (rendering->newline && output->size < size) {
            buffer_append(output, "\n", 1);
            rendering->newline = false;
        }
    }
}

void rendering_free(struct rendering *rendering)
{
    buffer_free(&rendering->label);
    buffer_free(&rendering->head);
}
