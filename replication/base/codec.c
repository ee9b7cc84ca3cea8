#include "replication/base/codec.h"

#include <endian.h>
#include <string.h>

/* Consumes `size` bytes of input. Returns NULL if they are not there. */
static inline const uint8_t *take(struct codec *codec, size_t size)
{
    if (!codec_require(codec, size <= codec->input.size) || !codec->input.data)
        return NULL;
    const uint8_t *data = codec->input.data;
    codec->input = (struct slice){data + size, codec->input.size - size};
    return data;
}

void codec_raw(struct codec *codec, void *data, size_t size)
{
    if (!codec_decoding(codec)) {
        buffer_append(codec->output, data, size);
        return;
    }
    const uint8_t *source = take(codec, size);
    if (source)
        memcpy(data, source, size);
    else
        memset(data, 0, size);
}

/* Codes the low `size` bytes of an integer. Returns whether `*value` was decoded. */
static inline bool code_integer(struct codec *codec, uint64_t *value, size_t size)
{
    /* Every write codes dozens, and a copy of a known size needs no call. */
    uint64_t little = 0;
    if (codec_decoding(codec)) {
        const uint8_t *source = take(codec, size);
        if (source)
            memcpy(&little, source, size);
        *value = le64toh(little);
        return true;
    }

    struct buffer *output = codec->output;
    little = htole64(*value);
    if (output->capacity - output->size >= size)
        output->size += size;
    else
        buffer_extend(output, size);
    memcpy(output->data + output->size - size, &little, size);
    return false;
}

/* A narrower integer goes through a 64-bit one, and a decoder never reads its target. */
#define CODE_NARROW(codec, value, type, size)                                                      \
    do {                                                                                           \
        uint64_t wide = codec_decoding(codec) ? 0 : (uint64_t)(*(value));                          \
        if (code_integer(codec, &wide, size))                                                      \
            *(value) = (type)wide;                                                                 \
    } while (0)

void codec_u8(struct codec *codec, uint8_t *value)
{
    CODE_NARROW(codec, value, uint8_t, 1);
}

void codec_u16(struct codec *codec, uint16_t *value)
{
    CODE_NARROW(codec, value, uint16_t, 2);
}

void codec_u32(struct codec *codec, uint32_t *value)
{
    CODE_NARROW(codec, value, uint32_t, 4);
}

void codec_u64(struct codec *codec, uint64_t *value)
{
    code_integer(codec, value, 8);
}

void codec_i32(struct codec *codec, int32_t *value)
{
    codec_u32(codec, (uint32_t *)value);
}

void codec_i64(struct codec *codec, int64_t *value)
{
    codec_u64(codec, (uint64_t *)value);
}

bool codec_version(struct codec *codec, uint8_t newest)
{
    codec->version = newest;
    codec_u8(codec, &codec->version);
    return codec->failed || (codec->version >= 1 && codec->version <= newest);
}

static inline void code_bounded(struct codec *codec, uint32_t *value, size_t size, uint32_t max)
{
    CODE_NARROW(codec, value, uint32_t, size);
    if (!codec_require(codec, *value <= max) && codec_decoding(codec))
        *value = 0;
}

void codec_small(struct codec *codec, uint32_t *value, uint32_t max)
{
    assert(max <= UINT8_MAX);
    code_bounded(codec, value, 1, max);
}

void codec_node(struct codec *codec, node_id *id)
{
    code_bounded(codec, id, 2, NODES_MAX);
}

void codec_bool(struct codec *codec, bool *value)
{
    uint32_t number = !codec_decoding(codec) && *value;
    codec_small(codec, &number, 1);
    if (codec_decoding(codec))
        *value = number;
}

void codec_flags(struct codec *codec, size_t count, bool *const flags[])
{
    uint32_t bits = 0;
    for (size_t i = 0; i < count && !codec_decoding(codec); i++)
        bits |= (uint32_t)*flags[i] << i;
    codec_small(codec, &bits, (1U << count) - 1);
    for (size_t i = 0; i < count && codec_decoding(codec); i++)
        *flags[i] = bits >> i & 1;
}

void codec_slice(struct codec *codec, struct slice *slice, size_t size_max)
{
    uint32_t size = codec_decoding(codec) ? 0 : (uint32_t)slice->size;
    code_bounded(codec, &size, 4, (uint32_t)MIN(size_max, UINT32_MAX));
    if (!codec_decoding(codec)) {
        buffer_append(codec->output, slice->data, size);
        return;
    }
    slice->data = take(codec, size);
    slice->size = slice->data ? size : 0;
}

void codec_buffer(struct codec *codec, struct buffer *buffer)
{
    struct slice bytes = buffer_slice(buffer);
    codec_slice(codec, &bytes, UINT32_MAX);
    if (!codec_decoding(codec))
        return;
    buffer->size = 0;
    if (bytes.size > 0)
        buffer_append(buffer, bytes.data, bytes.size);
}

void codec_string(struct codec *codec, char *text, size_t capacity)
{
    assert(capacity > 0 && capacity <= UINT16_MAX);
    uint32_t size = codec_decoding(codec) ? 0 : (uint32_t)strlen(text);
    code_bounded(codec, &size, 2, (uint32_t)capacity - 1);
    codec_raw(codec, text, size);
    if (codec_decoding(codec)) {
        text[size] = '\0';
        codec_require(codec, strlen(text) == size);
    }
}
