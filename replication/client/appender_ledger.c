#include "replication/client/appender_ledger.h"

#include <utlist.h>

#include "replication/client/appender_queue.h"
#include "replication/partition/partition.h"

static void code_errno(struct codec *codec, int *code)
{
    uint32_t number = (uint32_t) - *code;
    codec_small(codec, &number, UINT8_MAX);
    *code = -(int)number;
}

static void code_prefix(struct codec *codec, struct write_prefix *prefix)
{
    uint32_t size = (uint32_t)prefix->size;
    codec_u32(codec, &size);
    prefix->size = size;
    if (size == 0)
        return;
    codec_u32(codec, &prefix->checksum);
    codec_u32(codec, &prefix->head_checksum);
}

static void code_outline(struct codec *codec, struct write_outline *outline)
{
    code_prefix(codec, &outline->first_line);
    code_prefix(codec, &outline->repeated);
    code_prefix(codec, &outline->queued);
    codec_flags(
        codec, 3,
        (bool *[]){&outline->began_headless, &outline->began_mid_line, &outline->ends_mid_line});
}

/* Every write saves the appender, so what only a failure sets is left out while there is none. */
static void code_failures(struct codec *codec, struct appender *appender)
{
    struct partial_line *line = &appender->partial_line;
    bool any = appender->failure || appender->unreported || appender->failed_ticket ||
               appender->last_write.rc || line->failed_code || line->timed_out.size;
    codec_bool(codec, &any);
    if (!any)
        return;
    code_errno(codec, &appender->failure);
    code_errno(codec, &appender->unreported);
    code_errno(codec, &appender->last_write.rc);
    code_errno(codec, &line->failed_code);
    codec_u64(codec, &appender->failed_ticket);
    code_outline(codec, &line->failed);
    code_prefix(codec, &line->timed_out);
}

static void code(struct codec *codec, struct appender *appender, struct saved_appender *saved)
{
    struct partial_line *line = &appender->partial_line;
    codec_u32(codec, &saved->partition);
    codec_u64(codec, &appender->chain);
    codec_u64(codec, &appender->handle_id);
    codec_u64(codec, &appender->last_write.unique);
    codec_u64(codec, &appender->fencing_token);
    codec_u64(codec, &appender->last_ticket);
    codec_u64(codec, &appender->point_ticket);
    message_code_point(codec, &appender->point);
    codec_u32(codec, &line->user);
    codec_flags(codec, 8,
                (bool *[]){&appender->last_write.judged, &appender->flushed, &appender->spools,
                           &appender->lost, &line->headless, &line->skipping, &line->lone_newline,
                           &saved->write_waits});
    if (saved->write_waits) {
        codec_u64(codec, &saved->ticket);
        code_outline(codec, &saved->outline);
    }
    code_failures(codec, appender);
}

static void encode(struct codec *codec, void *object)
{
    struct appender *appender = object;
    struct saved_appender saved = {.partition = appender->producer->partition->id};
    const struct appender_wait *wait;
    DL_SEARCH_SCALAR(appender->waits, wait, kind, WAIT_WRITE);
    if (wait) {
        saved.write_waits = true;
        saved.ticket = wait->ticket;
        saved.outline = wait->outline;
    }
    code(codec, appender, &saved);
}

static void save(struct ledger_change *change)
{
    struct appender *appender = CONTAINER_OF(change, struct appender, change);
    ledger_encode(appender->producer->shared->ledger, SAVED_APPENDER, appender->serial, encode,
                  appender);
}

void appender_ledger_note(struct appender *appender)
{
    appender->change.save = save;
    ledger_defer(appender->producer->shared->ledger, &appender->change);
}

void appender_ledger_commit(struct appender *appender)
{
    appender_ledger_note(appender);
    ledger_commit(appender->producer->shared->ledger);
}

void appender_ledger_remove(struct appender *appender)
{
    struct ledger *ledger = appender->producer->shared->ledger;
    ledger_cancel(ledger, &appender->change);
    ledger_remove(ledger, SAVED_APPENDER, appender->serial);
}

bool appender_ledger_decode(struct slice value, struct appender *appender,
                            struct saved_appender *saved)
{
    struct codec codec = codec_decoder(value);
    code(&codec, appender, saved);
    return codec_complete(&codec);
}
