#include "replication/log/ring_record.h"

#include <string.h>

#include "replication/base/checksum.h"

struct ring_key ring_key_of(const char *name, uint32_t id)
{
    return (struct ring_key){id, checksum(0, name, strlen(name))};
}

static void code_batch(struct codec *codec, uint32_t id, struct ring_batch *stored)
{
    const struct batch *batch = &stored->entry.batch;
    codec_u64(codec, &stored->segment);
    codec_u64(codec, &stored->position);

    uint8_t entry[ENTRY_BYTES];
    if (!codec_decoding(codec))
        entry_encode(&stored->entry, id, entry);
    codec_raw(codec, entry, sizeof entry);
    if (codec_decoding(codec) &&
        !codec_require(codec, entry_decode(entry, id, &stored->entry) == 0))
        return;

    size_t length = batch->flags & BATCH_REMOVED ? 0 : batch->length;
    struct slice payload = {stored->payload, length};
    codec_slice(codec, &payload, BATCH_BYTES_MAX);
    stored->payload = payload.data;
    codec_require(codec, payload.size == length && stored->segment <= batch->base_offset &&
                             stored->position < LOG_NUMBER_MAX &&
                             stored->position % ENTRY_BYTES == 0 &&
                             (stored->position == 0) == (stored->segment == batch->base_offset));
}

static void code_end(struct codec *codec, struct ring_end *end)
{
    codec_u64(codec, &end->leo);
    codec_i32(codec, &end->latest.epoch);
    codec_i64(codec, &end->latest.offset);
}

void ring_record_code(struct codec *codec, struct ring_record *record)
{
    codec_small(codec, &record->kind, RING_END);
    codec_u32(codec, &record->key.id);
    codec_u32(codec, &record->key.name_sum);
    codec_u32(codec, &record->end_count);
    if (record->kind == RING_BATCH)
        code_batch(codec, record->key.id, &record->batch);
    else
        code_end(codec, &record->end);
}
