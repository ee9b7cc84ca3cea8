/* However a segment of the spool is damaged or cut short, reading it ends, gives only records that
 * were written and each of them once, and gives every record that was left whole. The input is a
 * size to cut at, a size to read at a time, and then changes: a position, and a byte to XOR there.
 * It is also read as a segment, and as the name of one. */
#include <string.h>

#include "replication/client/spool/spool_segment.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { RECORD_COUNT = 12, HEAD_BYTES = 3, CHANGE_BYTES = 3 };

static const struct spool_segment_name name = {.partition = 1, .serial = 2, .run = 3};

/* Each record's lines are a copy of the record before it, as a user could write them. */
static void write_segment(struct buffer *segment, size_t starts[RECORD_COUNT + 1])
{
    struct buffer encoded = {0}, lines = {0};
    struct spool_record record = {.chain = 1};
    buffer_format(&lines, "first\n");
    for (size_t i = 0; i < RECORD_COUNT; i++) {
        starts[i] = segment->size;
        record.user = (uint32_t)i;
        record.lines = buffer_slice(&lines);
        record.sequence = spool_next_sequence(record.sequence, lines.size);
        spool_record_encode(&name, segment->size, &record, (struct slice){0}, &encoded);
        buffer_append(segment, encoded.data, encoded.size);
        lines.size = 0;
        buffer_append(&lines, encoded.data, encoded.size);
    }
    starts[RECORD_COUNT] = segment->size;
    buffer_free(&lines);
    buffer_free(&encoded);
}

/* Returns a bit for each record, by its user. */
static uint32_t read_segment(struct slice segment, size_t window)
{
    uint32_t found = 0;
    for (size_t offset = 0, wanted = window; offset < segment.size;) {
        struct slice input = {segment.data + offset, MIN(wanted, segment.size - offset)};
        struct spool_record record;
        size_t size;
        int rc = spool_record_decode(&name, offset, segment.size, input, &record, &size);
        assert(size > 0 && size <= segment.size - offset && (rc == -EAGAIN) == (size > input.size));
        wanted = rc == -EAGAIN ? size : window;
        offset += rc == -EAGAIN ? 0 : size;
        if (rc == 0 && record.user < RECORD_COUNT) {
            assert(!(found >> record.user));
            found |= 1U << record.user;
        }
    }
    return found;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memory_format("%.*s", (int)MIN(size, 100), size ? (const char *)data : "");
    spool_segment_parse_name(text, &(struct spool_segment_name){0});
    free(text);
    if (size < HEAD_BYTES)
        return 0;
    read_segment((struct slice){data, size}, 1 + (size_t)data[2]);

    struct buffer sound = {0};
    size_t starts[RECORD_COUNT + 1];
    write_segment(&sound, starts);
    uint8_t *bytes = memory_copy(sound.data, sound.size);
    for (size_t at = HEAD_BYTES; at + CHANGE_BYTES <= size; at += CHANGE_BYTES)
        bytes[(data[at] + ((size_t)data[at + 1] << 8)) % sound.size] ^= data[at + 2];
    size_t kept = MIN(data[0] + ((size_t)data[1] << 8), sound.size);

    uint32_t found = read_segment((struct slice){bytes, kept}, 1 + (size_t)data[2]);
    for (size_t i = 0; i < RECORD_COUNT; i++) {
        bool whole = starts[i + 1] <= kept && memcmp(bytes + starts[i], sound.data + starts[i],
                                                     starts[i + 1] - starts[i]) == 0;
        assert(!whole || found >> i & 1);
    }
    free(bytes);
    buffer_free(&sound);
    return 0;
}
