#include "replication/client/spool/spool_segment.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "replication/base/codec.h"

enum { KIND_LINES = 1, KIND_ONE_RECORD, NAME_BYTES_MAX = 63 };
enum { FIELDS_BYTES = SPOOL_RECORD_HEAD_BYTES - LEDGER_RECORD_HEAD_BYTES };

/* An odd number, with which small differences reach every bit. */
#define SPREAD UINT64_C(0x9e3779b97f4a7c15)

static void format_name(char text[NAME_BYTES_MAX + 1], const struct spool_segment_name *name)
{
    snprintf(text, NAME_BYTES_MAX + 1, "%" PRIu32 ".%012" PRIu64 ".%016" PRIx64 ".v1%s",
             name->partition, name->serial, name->run, name->unsent ? ".unsent" : "");
}

char *spool_segment_path(const char *directory, const struct spool_segment_name *name)
{
    char text[NAME_BYTES_MAX + 1];
    format_name(text, name);
    return memory_format("%s/%s", directory, text);
}

bool spool_segment_parse_name(const char *text, struct spool_segment_name *name)
{
    char *end;
    name->partition = (uint32_t)strtoul(text, &end, 10);
    name->serial = strtoull(end + (*end == '.'), &end, 10);
    name->run = strtoull(end + (*end == '.'), &end, 16);
    name->unsent = strcmp(end, ".v1.unsent") == 0;

    char proper[NAME_BYTES_MAX + 1];
    format_name(proper, name);
    return strcmp(text, proper) == 0 && name->partition && name->serial < UINT64_MAX / 2;
}

static uint64_t seed_of(const struct spool_segment_name *name, uint64_t offset)
{
    return (name->run ^ name->partition) + name->serial * SPREAD + offset;
}

static void code_fields(struct codec *codec, struct spool_record *record)
{
    codec_u32(codec, &record->user);
    codec_u64(codec, &record->sequence);
    codec_i64(codec, &record->time_ms);
}

void spool_record_encode(const struct spool_segment_name *name, uint64_t offset,
                         const struct spool_record *record, struct slice start,
                         struct buffer *output)
{
    output->size = 0;
    buffer_extend(output, LEDGER_RECORD_HEAD_BYTES);
    struct codec codec = codec_encoder(output);
    struct spool_record fields = *record;
    code_fields(&codec, &fields);
    buffer_append(output, start.data, start.size);
    buffer_append(output, record->lines.data, record->lines.size);
    ledger_record_finish(output->data, seed_of(name, offset),
                         record->one_record ? KIND_ONE_RECORD : KIND_LINES, record->chain,
                         output->size - LEDGER_RECORD_HEAD_BYTES);
}

static bool is_possible(const struct ledger_record *stored)
{
    return stored->kind >= KIND_LINES && stored->kind <= KIND_ONE_RECORD && stored->key &&
           stored->body.size > FIELDS_BYTES && stored->body.size <= FIELDS_BYTES + BATCH_BYTES_MAX;
}

/* Where the next record may begin, after a head that is damaged. */
static size_t find_head(const struct spool_segment_name *name, uint64_t offset, struct slice input,
                        bool at_end)
{
    size_t at = 1;
    for (; at + LEDGER_RECORD_HEAD_BYTES <= input.size; at++) {
        struct ledger_record stored = ledger_record_at(input.data + at);
        struct slice head = {input.data + at, LEDGER_RECORD_HEAD_BYTES};
        if (is_possible(&stored) &&
            ledger_record_open(head, seed_of(name, offset + at), &stored) != -EBADMSG)
            return at;
    }
    return at_end ? input.size : at;
}

int spool_record_decode(const struct spool_segment_name *name, uint64_t offset,
                        uint64_t segment_size, struct slice input, struct spool_record *record,
                        size_t *size)
{
    assert(offset < segment_size && input.size <= segment_size - offset);
    bool at_end = offset + input.size == segment_size;
    struct ledger_record stored;
    int rc = ledger_record_open(input, seed_of(name, offset), &stored);
    bool has_head = is_possible(&stored);
    *record = (struct spool_record){0};
    *size =
        MIN(LEDGER_RECORD_HEAD_BYTES + (has_head ? stored.body.size : 0), segment_size - offset);
    if (input.size < *size)
        return -EAGAIN;
    if (!has_head) {
        *size = find_head(name, offset, input, at_end);
        record->lines = (struct slice){input.data, *size};
        return -EBADMSG;
    }

    struct codec codec =
        codec_decoder((struct slice){stored.body.data, *size - LEDGER_RECORD_HEAD_BYTES});
    code_fields(&codec, record);
    record->chain = stored.key;
    record->one_record = stored.kind == KIND_ONE_RECORD;
    record->lines = codec.input;
    return rc == 0 && record->sequence % SEQUENCE_MAX >= record->lines.size ? 0 : -EBADMSG;
}

uint64_t spool_next_sequence(uint64_t last, size_t size)
{
    uint64_t room = SEQUENCE_MAX - last % SEQUENCE_MAX;
    return last + size + (size >= room ? room : 0);
}

struct spool_producer spool_producer_of(uint64_t run, const struct spool_record *record)
{
    run += record->sequence / SEQUENCE_MAX;
    return (struct spool_producer){MAX(run + record->chain * SPREAD, 1), run ^ SPREAD,
                                   record->sequence % SEQUENCE_MAX};
}
