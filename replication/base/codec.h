/* Little-endian encoding. One function describes a format and runs in both directions, so an
 * encoder and its decoder cannot disagree:
 *
 *     static void code_point(struct codec *codec, struct point *point)
 *     {
 *         codec_u32(codec, &point->x);
 *         codec_u32(codec, &point->y);
 *     }
 *
 * Failure is sticky: a decoder that runs out of input, or meets a bad value, yields zeros from
 * then on, and is checked once at the end. Encoding only reads the values. */
#pragma once

#include "replication/base/memory.h"

struct codec {
    struct buffer *output; /* NULL when decoding. */
    struct slice input; /* What is still to be decoded. */
    bool failed;
    uint8_t version; /* Of the format, once codec_version() has coded it. */
};

static inline struct codec codec_encoder(struct buffer *output)
{
    return (struct codec){.output = output};
}

static inline struct codec codec_decoder(struct slice input)
{
    return (struct codec){.input = input};
}

static inline bool codec_decoding(const struct codec *codec)
{
    return !codec->output;
}

/* Whether a decoder met no fault and used all of its input. */
static inline bool codec_complete(const struct codec *codec)
{
    return !codec->failed && codec->input.size == 0;
}

/* Fails the codec unless `valid`. Returns whether it is still sound. */
static inline bool codec_require(struct codec *codec, bool valid)
{
    codec->failed |= !valid;
    return !codec->failed;
}

void codec_raw(struct codec *codec, void *data, size_t size);
void codec_bool(struct codec *codec, bool *value);
void codec_u8(struct codec *codec, uint8_t *value);
void codec_u16(struct codec *codec, uint16_t *value);
void codec_u32(struct codec *codec, uint32_t *value);
void codec_u64(struct codec *codec, uint64_t *value);
void codec_i32(struct codec *codec, int32_t *value);
void codec_i64(struct codec *codec, int64_t *value);

/* The byte that begins a stored format. An encoder writes `newest`. A decoder takes any from 1 to
 * that, and returns false for another. Fields that a later version added are then coded under
 * `if (codec->version >= 2)`. */
bool codec_version(struct codec *codec, uint8_t newest);

/* One byte that holds 0 to `max`: an enumeration or a short count. */
void codec_small(struct codec *codec, uint32_t *value, uint32_t max);

/* One byte that holds up to 8 flags. */
void codec_flags(struct codec *codec, size_t count, bool *const flags[]);

/* Two bytes that hold a node id, or 0. */
void codec_node(struct codec *codec, node_id *id);

/* A 32-bit length and that many bytes. A decoded slice points into the input. */
void codec_slice(struct codec *codec, struct slice *slice, size_t size_max);

/* The same for a buffer, whose bytes decoding replaces. */
void codec_buffer(struct codec *codec, struct buffer *buffer);

/* A 16-bit length and that many bytes, none of them NUL. `capacity` includes the terminator. */
void codec_string(struct codec *codec, char *text, size_t capacity);
