/* A frame that decodes encodes to the same fields, and what it claims is within the limits. */
#include "replication/wire/message.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { FIELDS_AT = 3 }; /* After the type and their size. */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct message message;
    if (message_decode((struct slice){data, size}, &message) < 0)
        return 0;

    struct buffer head = {0};
    message_encode(&message, &head);
    assert(head.size + message.payload.size <= size);
    assert(memcmp(head.data + FIELDS_AT, data + FIELDS_AT, head.size - FIELDS_AT) == 0);
    assert(message.payload.data + message.payload.size == data + size);
    buffer_free(&head);

    const struct batch *batch = &message.session.batch;
    if (message.type == MESSAGE_APPEND && message.session.has_batch) {
        assert(batch_end(batch) > batch->base_offset && batch_end(batch) < INT64_MAX);
        assert((batch->flags & BATCH_REMOVED) || batch->length == message.payload.size);
    }
    return 0;
}
