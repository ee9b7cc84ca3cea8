#include "replication/client/streams/saved_fetcher.h"

#include "replication/metadata/command.h"

static void code_point(struct codec *codec, struct log_point *point)
{
    codec_i32(codec, &point->epoch);
    codec_u64(codec, &point->end);
}

static void code_place(struct codec *codec, struct fetcher_place *place)
{
    code_point(codec, &place->position);
    codec_u64(codec, &place->limit);
    codec_u64(codec, &place->dropped.offset);
    codec_i32(codec, &place->dropped.epoch);
    codec_u32(codec, &place->dropped.length);
}

static void code_failure(struct codec *codec, struct problem **failure)
{
    bool failed = *failure;
    codec_bool(codec, &failed);
    if (codec_decoding(codec)) {
        free(*failure);
        *failure = failed ? memory_zeroed(sizeof **failure) : NULL;
    }
    if (!*failure)
        return;
    codec_i32(codec, &(*failure)->code);
    codec_string(codec, (*failure)->cause, sizeof(*failure)->cause);
    codec_string(codec, (*failure)->remedy, sizeof(*failure)->remedy);
    codec_require(codec, (*failure)->code < 0);
}

void saved_fetcher_code(struct codec *codec, struct fetcher *fetcher)
{
    struct fetcher_place place = fetcher_place(fetcher);
    code_place(codec, &place);
    codec_u64(codec, &fetcher->opened_file);
    command_code_attributes(codec, &fetcher->opened_attributes);
    code_point(codec, &fetcher->delivered);
    codec_u64(codec, &fetcher->hw);
    codec_u64(codec, &fetcher->caught_up_at);
    codec_u64(codec, &fetcher->kept_at_open);
    codec_u64(codec, &fetcher->gap);
    codec_bool(codec, &fetcher->lacking);
    code_failure(codec, &fetcher->failure);
    struct formatter *formatter = &fetcher->formatter;
    formatter_code(codec, formatter);
    if (!codec_decoding(codec))
        return;

    codec_require(codec, formatter->rest.size + formatter->body.size <= place.dropped.length);
    fetcher->sought = true;
    fetcher_go_to(fetcher, &place);
}
