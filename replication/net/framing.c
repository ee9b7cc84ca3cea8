#include "replication/net/framing.h"

#include <endian.h>
#include <string.h>

#include "replication/base/codec.h"

void framing_header(uint8_t header[static FRAME_HEADER_BYTES], size_t size)
{
    assert(size <= FRAME_BYTES_MAX);
    uint32_t little = htole32((uint32_t)size);
    memcpy(header, &little, sizeof little);
}

int framing_split(struct slice input, size_t size_max, struct slice *frame)
{
    uint32_t little;
    if (input.size < FRAME_HEADER_BYTES)
        return -EAGAIN;
    memcpy(&little, input.data, sizeof little);
    *frame = (struct slice){input.data + FRAME_HEADER_BYTES, le32toh(little)};
    if (frame->size > size_max)
        return -EMSGSIZE;
    return frame->size <= input.size - FRAME_HEADER_BYTES ? 0 : -EAGAIN;
}

static void code_hello(struct codec *codec, struct hello *hello)
{
    uint32_t lane = hello->lane;
    codec_small(codec, &lane, LANE_COUNT - 1);
    hello->lane = lane;
    codec_u64(codec, &hello->instance);
    codec_u64(codec, &hello->serial);
    codec_small(codec, &hello->rival, RIVAL_RUNNING);
    storage_chain_code(codec, &hello->chain);
}

void hello_encode(struct buffer *output, const struct hello *hello)
{
    struct hello copy = *hello;
    struct codec codec = codec_encoder(output);
    codec_u16(&codec, &copy.version);
    code_hello(&codec, &copy);
}

int hello_decode(struct slice frame, struct hello *hello)
{
    *hello = (struct hello){0};
    struct codec codec = codec_decoder(frame);
    codec_u16(&codec, &hello->version);
    if (!codec.failed && hello->version != WIRE_VERSION)
        return -EPROTONOSUPPORT;
    code_hello(&codec, hello);
    return codec.failed ? -EPROTO : 0; /* A later release may add fields. */
}
