/* Any stream splits into frames that lie within it, and a hello encodes to the same fields. */
#include <string.h>

#include "replication/net/framing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_hello(struct slice frame)
{
    struct hello hello;
    if (hello_decode(frame, &hello) < 0)
        return;
    assert(hello.version == WIRE_VERSION && hello.lane < LANE_COUNT);
    struct buffer again = {0};
    hello_encode(&again, &hello);
    assert(again.size <= frame.size && memcmp(again.data, frame.data, again.size) == 0);
    buffer_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = {data, size};
    struct slice frame;
    for (size_t limit = HELLO_BYTES_MAX; framing_split(rest, limit, &frame) == 0;
         limit = FRAME_BYTES_MAX) {
        size_t whole = FRAME_HEADER_BYTES + frame.size;
        assert(frame.size <= limit && whole <= rest.size);

        uint8_t header[FRAME_HEADER_BYTES];
        framing_header(header, frame.size);
        assert(memcmp(header, rest.data, sizeof header) == 0);

        struct slice partial;
        int rc = framing_split((struct slice){rest.data, whole - 1}, limit, &partial);
        assert(rc == -EAGAIN);

        check_hello(frame);
        rest = (struct slice){rest.data + whole, rest.size - whole};
    }
    return 0;
}
