#include "replication/client/streams/json_record.h"

#include <inttypes.h>
#include <string.h>

#include "replication/base/text.h"

/* A multiple of 3, so that only the last piece of base64 is padded. */
enum { PIECE_BYTES = 3 * 128 };

static struct slice skip(struct slice bytes, size_t size)
{
    return (struct slice){bytes.data + size, bytes.size - size};
}

static void append(struct buffer *text, const char *words)
{
    buffer_append(text, words, strlen(words));
}

static bool is_utf8(struct slice bytes)
{
    for (uint32_t point; bytes.size > 0;) {
        size_t size = text_character(bytes, &point);
        if (size == 0)
            return false;
        bytes = skip(bytes, size);
    }
    return true;
}

/* Appends the characters that begin in the first `limit` bytes, and returns their size. */
static size_t append_escaped(struct buffer *text, struct slice bytes, size_t limit)
{
    size_t done = 0;
    size_t copied = 0;
    while (done < MIN(limit, bytes.size)) {
        uint32_t point;
        size_t size = text_character(skip(bytes, done), &point);
        if (size == 0 || text_is_control(point) || point == '"' || point == '\\') {
            buffer_append(text, bytes.data + copied, done - copied);
            if (point == '"' || point == '\\')
                buffer_format(text, "\\%c", (char)point);
            else
                buffer_format(text, "\\u%04x", size ? point : 0xfffd);
            copied = done + MAX(size, 1);
        }
        done += MAX(size, 1);
    }
    buffer_append(text, bytes.data + copied, done - copied);
    return done;
}

static void append_base64(struct buffer *text, struct slice bytes)
{
    static const uint8_t digits[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    while (bytes.size > 0) {
        size_t size = MIN(bytes.size, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < size; i++)
            group |= (uint32_t)bytes.data[i] << (16 - 8 * i);
        uint8_t *out = buffer_extend(text, 4);
        for (size_t i = 0; i < 4; i++)
            out[i] = i <= size ? digits[group >> (18 - 6 * i) & 0x3f] : '=';
        bytes = skip(bytes, size);
    }
}

static struct slice bytes_of(const char *text)
{
    return (struct slice){(const uint8_t *)text, strlen(text)};
}

/* JSON cannot hold a name that is not UTF-8, so that is shown with \xNN. So is a name that looks as
 * if it were, or one file could pass for another. */
void json_record_label(struct buffer *label, int64_t time_ms, const char *name, const char *origin)
{
    buffer_format(label, ",\"time\":\"%s\",\"file\":\"", text_time(time_ms).text);
    if (is_utf8(bytes_of(name)) && !strstr(name, "\\x"))
        append_escaped(label, bytes_of(name), SIZE_MAX);
    else
        append_escaped(label, bytes_of(text_escape(name).text), SIZE_MAX);
    append(label, "\",\"origin\":\"");
    append_escaped(label, bytes_of(origin), SIZE_MAX);
    append(label, "\",");
}

bool json_record_begin(struct buffer *text, uint64_t offset, struct slice label,
                       struct slice record)
{
    bool base64 = !is_utf8(record);
    buffer_format(text, "{\"offset\":%" PRIu64, offset);
    buffer_append(text, label.data, label.size);
    append(text, base64 ? "\"base64\":\"" : "\"line\":\"");
    return base64;
}

void json_record_continue(struct buffer *text, struct slice *rest, bool base64)
{
    assert(rest->size > 0);
    size_t size = MIN(rest->size, PIECE_BYTES);
    if (base64) {
        append_base64(text, (struct slice){rest->data, size});
    } else {
        struct slice line = {rest->data, rest->size - (rest->data[rest->size - 1] == '\n')};
        size = append_escaped(text, line, size);
        size = size == line.size ? rest->size : size;
    }
    *rest = skip(*rest, size);
    if (rest->size == 0)
        append(text, "\"}\n");
}
