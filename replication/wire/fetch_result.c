#include "replication/wire/fetch_result.h"

#include "replication/base/codec.h"

void excerpt_free(struct excerpt *excerpt)
{
    buffer_free(&excerpt->passages);
    buffer_free(&excerpt->bytes);
    *excerpt = (struct excerpt){0};
}

static void code_query(struct codec *codec, struct query *query)
{
    codec_small(codec, &query->kind, QUERY_WATCH);
    codec_u64(codec, &query->selection.id);
    codec_bool(codec, &query->selection.lineage);
    codec_u64(codec, &query->selection.cursor);
    message_code_point(codec, &query->from);
    codec_i64(codec, &query->time_ms);
}

void query_encode(const struct query *query, struct buffer *output)
{
    struct codec codec = codec_encoder(output);
    code_query(&codec, (struct query *)query);
}

int query_decode(struct slice input, struct query *query)
{
    *query = (struct query){0};
    struct codec codec = codec_decoder(input);
    code_query(&codec, query);
    return codec_complete(&codec) ? 0 : -EPROTO;
}

static void code_head(struct codec *codec, struct excerpt *excerpt, struct slice *bytes)
{
    codec_small(codec, &excerpt->kind, EXCERPT_TAKEN_BACK);
    message_code_point(codec, &excerpt->next);
    codec_u64(codec, &excerpt->hw);
    codec_slice(codec, bytes, BATCH_BYTES_MAX);
    codec_require(codec, excerpt->next.end <= excerpt->hw);
}

static void code_passage(struct codec *codec, struct passage *passage)
{
    codec_u64(codec, &passage->offset);
    codec_u32(codec, &passage->record_count);
    codec_i32(codec, &passage->epoch);
    codec_i64(codec, &passage->time_ms);
    codec_u64(codec, &passage->file);
    codec_u32(codec, &passage->length);
    codec_bool(codec, &passage->one_record);
    codec_u64(codec, &passage->position);
}

void excerpt_encode(const struct excerpt *excerpt, struct buffer *output)
{
    struct codec codec = codec_encoder(output);
    struct slice bytes = buffer_slice(&excerpt->bytes);
    code_head(&codec, (struct excerpt *)excerpt, &bytes);
    for (size_t i = 0; i < excerpt_count(excerpt); i++)
        code_passage(&codec, excerpt_at(excerpt, i));
}

int excerpt_decode(struct slice input, struct excerpt *excerpt)
{
    *excerpt = (struct excerpt){0};
    struct codec codec = codec_decoder(input);
    struct slice bytes = {0};
    code_head(&codec, excerpt, &bytes);

    uint64_t length = 0;
    for (uint64_t end = 0; !codec.failed && codec.input.size > 0;) {
        struct passage passage = {0};
        code_passage(&codec, &passage);
        codec_require(&codec, excerpt->kind == EXCERPT_RECORDS && passage.length > 0 &&
                                  passage.offset >= end && passage.offset < excerpt->next.end &&
                                  passage.record_count <= excerpt->next.end - passage.offset);
        end = passage.offset + passage.record_count;
        length += passage.length;
        buffer_append(&excerpt->passages, &passage, sizeof passage);
    }

    if (!codec_require(&codec, length == bytes.size)) {
        excerpt_free(excerpt);
        return -EPROTO;
    }
    buffer_append(&excerpt->bytes, bytes.data, bytes.size);
    return 0;
}
