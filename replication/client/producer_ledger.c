#include "replication/client/producer_ledger.h"

#include "replication/partition/partition.h"

static void code_producer(struct codec *codec, void *object)
{
    struct producer *producer = object;
    codec_u64(codec, &producer->last_sequence);
    codec_u64(codec, &producer->doubtful_sequence);
    message_code_point(codec, &producer->uncommitted);
}

static void save_producer(struct ledger_change *change)
{
    struct producer *producer = CONTAINER_OF(change, struct producer, change);
    ledger_encode(producer->shared->ledger, SAVED_PRODUCER, producer->partition->id, code_producer,
                  producer);
}

void producer_ledger_note(struct producer *producer)
{
    producer->change.save = save_producer;
    ledger_defer(producer->shared->ledger, &producer->change);
}

void producer_ledger_remove(struct producer *producer)
{
    ledger_cancel(producer->shared->ledger, &producer->change);
    if (producer->last_sequence || producer->doubtful_sequence || producer->uncommitted.end)
        ledger_remove(producer->shared->ledger, SAVED_PRODUCER, producer->partition->id);
}

bool producer_ledger_decode(struct slice value, struct producer *producer)
{
    struct codec codec = codec_decoder(value);
    code_producer(&codec, producer);
    return codec_complete(&codec);
}

static void code_fields(struct codec *codec, struct producer_batch *batch, uint32_t *size)
{
    codec_u64(codec, &batch->appender_serial);
    codec_u64(codec, &batch->id);
    codec_u64(codec, &batch->sequence);
    codec_i64(codec, &batch->sent_ms);
    codec_u64(codec, &batch->ticket);
    codec_u64(codec, &batch->fencing_token);
    codec_u32(codec, &batch->user);
    codec_u32(codec, size);

    uint32_t kept_size = (uint32_t)batch->kept_size;
    codec_u32(codec, &kept_size);
    batch->kept_size = kept_size;
    codec_flags(
        codec, 4,
        (bool *[]){&batch->one_record, &batch->await_commit, &batch->accepted, &batch->timed_out});
}

static void encode_batch(struct codec *codec, void *object)
{
    struct producer_batch *batch = object;
    code_fields(codec, batch, &(uint32_t){(uint32_t)batch->bytes.size});
}

static void save_batch(struct ledger_change *change)
{
    struct producer_batch *batch = CONTAINER_OF(change, struct producer_batch, change);
    ledger_encode(batch->producer->shared->ledger, SAVED_BATCH, batch->serial, encode_batch, batch);
}

void producer_ledger_note_batch(struct producer_batch *batch)
{
    batch->change.save = save_batch;
    if (batch->appender)
        ledger_defer(batch->producer->shared->ledger, &batch->change);
}

void producer_ledger_fill(struct producer_batch *batch, struct slice bytes)
{
    if (bytes.size == 0 || !batch->appender)
        return;
    ledger_append(batch->producer->shared->ledger, SAVED_BATCH_BYTES, batch->serial, bytes);

    /* Lines that gather under acks=close change nothing else until they are sent. */
    if (!batch->accepted)
        producer_ledger_note_batch(batch);
}

void producer_ledger_remove_batch(struct producer_batch *batch)
{
    struct ledger *ledger = batch->producer->shared->ledger;
    if (!batch->appender)
        return;
    ledger_cancel(ledger, &batch->change);
    ledger_remove(ledger, SAVED_BATCH, batch->serial);
    ledger_remove(ledger, SAVED_BATCH_BYTES, batch->serial);
}

bool producer_ledger_decode_batch(struct slice value, struct producer_batch *batch, size_t *size)
{
    struct codec codec = codec_decoder(value);
    uint32_t coded_size = 0;
    code_fields(&codec, batch, &coded_size);
    *size = coded_size;
    return codec_complete(&codec) && batch->kept_size <= coded_size &&
           batch->sequence < SEQUENCE_MAX;
}
