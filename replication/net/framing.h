/* What travels inside TLS: frames, of which the first in each direction is a hello.
 *
 *     frame:  | size u32 | that many bytes |
 *     hello:  | version u16 | lane u8 | instance u64 | serial u64 | rival u8 | storage chain |
 */
#pragma once

#include "replication/base/memory.h"
#include "replication/wire/network.h"

enum {
    WIRE_VERSION = 2,
    FRAME_HEADER_BYTES = 4,
    HELLO_BYTES_MAX = KIB, /* In any version, so that a newer one can be refused by name. */
};

/* In the answer to a hello: whether another process of the dialing node has the link (LINKED), and
 * has been heard from since (RUNNING). */
enum rival { RIVAL_NONE, RIVAL_LINKED, RIVAL_RUNNING };

struct hello {
    uint16_t version;
    enum lane lane;
    uint64_t instance; /* Random, and new with each start of the sender. */
    uint64_t serial; /* Rises with each hello of that instance. */
    enum rival rival;
    struct storage_chain chain;
};

void framing_header(uint8_t header[static FRAME_HEADER_BYTES], size_t size);

/* Finds the frame that `input` starts with. Returns 0, -EAGAIN if it is incomplete, or -EMSGSIZE
 * with the claimed size in `frame->size`. */
int framing_split(struct slice input, size_t size_max, struct slice *frame);

void hello_encode(struct buffer *output, const struct hello *hello);

/* Returns 0, -EPROTONOSUPPORT with `hello->version` set, or -EPROTO. */
int hello_decode(struct slice frame, struct hello *hello);
