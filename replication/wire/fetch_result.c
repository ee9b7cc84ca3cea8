#include "replication/wire/fetch_result.h"

#include "replication/base/codec.h"

void fetch_result_free(struct fetch_result *result)
{
    buffer_free(&result->batches);
    buffer_free(&result->bytes);
    *result = (struct fetch_result){0};
}

static void code_fetch_request(struct codec *codec, struct fetch_request *fetch)
{
    codec_small(codec, &fetch->kind, FETCH_WATCH);
    codec_u64(codec, &fetch->filter.id);
    codec_bool(codec, &fetch->filter.chain);
    codec_u64(codec, &fetch->filter.cursor);
    message_code_point(codec, &fetch->from);
    codec_i64(codec, &fetch->time_ms);
}

void fetch_request_encode(const struct fetch_request *fetch, struct buffer *output)
{
    struct codec codec = codec_encoder(output);
    code_fetch_request(&codec, (struct fetch_request *)fetch);
}

int fetch_request_decode(struct slice input, struct fetch_request *fetch)
{
    *fetch = (struct fetch_request){0};
    struct codec codec = codec_decoder(input);
    code_fetch_request(&codec, fetch);
    return codec_complete(&codec) ? 0 : -EPROTO;
}

static void code_head(struct codec *codec, struct fetch_result *result, struct slice *bytes)
{
    codec_small(codec, &result->kind, FETCH_RESULT_TAKEN_BACK);
    message_code_point(codec, &result->next);
    codec_u64(codec, &result->hw);
    codec_slice(codec, bytes, BATCH_BYTES_MAX);
    codec_require(codec, result->next.end <= result->hw);
}

static void code_fetched_batch(struct codec *codec, struct fetched_batch *fetched)
{
    codec_u64(codec, &fetched->offset);
    codec_u32(codec, &fetched->record_count);
    codec_i32(codec, &fetched->epoch);
    codec_i64(codec, &fetched->time_ms);
    codec_u64(codec, &fetched->file);
    codec_u32(codec, &fetched->length);
    codec_bool(codec, &fetched->one_record);
    codec_u64(codec, &fetched->position);
    codec_u32(codec, &fetched->origin);
}

void fetch_result_encode(const struct fetch_result *result, struct buffer *output)
{
    struct codec codec = codec_encoder(output);
    struct slice bytes = buffer_slice(&result->bytes);
    code_head(&codec, (struct fetch_result *)result, &bytes);
    for (size_t i = 0; i < fetch_result_count(result); i++)
        code_fetched_batch(&codec, fetch_result_at(result, i));
}

int fetch_result_decode(struct slice input, struct fetch_result *result)
{
    *result = (struct fetch_result){0};
    struct codec codec = codec_decoder(input);
    struct slice bytes = {0};
    code_head(&codec, result, &bytes);

    uint64_t length = 0;
    for (uint64_t end = 0; !codec.failed && codec.input.size > 0;) {
        struct fetched_batch fetched = {0};
        code_fetched_batch(&codec, &fetched);
        codec_require(&codec, result->kind == FETCH_RESULT_RECORDS && fetched.length > 0 &&
                                  fetched.offset >= end && fetched.offset < result->next.end &&
                                  fetched.record_count <= result->next.end - fetched.offset);
        end = fetched.offset + fetched.record_count;
        length += fetched.length;
        buffer_append(&result->batches, &fetched, sizeof fetched);
    }

    if (!codec_require(&codec, length == bytes.size)) {
        fetch_result_free(result);
        return -EPROTO;
    }
    buffer_append(&result->bytes, bytes.data, bytes.size);
    return 0;
}
