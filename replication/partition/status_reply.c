#include "replication/partition/status_reply.h"

#include "replication/metadata/cursor_files.h"
#include "replication/partition/leader.h"

/* They are listed as a partition's cursors are, in order of id. */
struct heard_end {
    uint64_t cursor;
    uint64_t offset;
};

/* Just past a file's last record, if the cursor has yet to deliver that; or 0. */
static uint64_t file_end(const struct partition *partition, const struct meta_cursor *cursor,
                         const struct meta_file *file)
{
    uint64_t end = file ? log_file_end(partition->log, file->id).offset : 0;
    return end && end > cursor_files_from(cursor, file) ? end : 0;
}

/* In a rotation chain only the live file can be empty. */
uint64_t cursor_end_in_log(const struct partition *partition, const struct meta_cursor *cursor)
{
    uint64_t end = 0;
    for (size_t i = 0; i < cursor_source_count(cursor); i++) {
        const struct meta_file *newest =
            cursor_source_newest(partition->host->metadata, cursor_source_at(cursor, i));
        uint64_t last = file_end(partition, cursor, newest);
        last = last ? last : file_end(partition, cursor, newest->predecessor);
        end = MAX(end, last);
    }
    return end;
}

static int compare_cursors(const void *left, const void *right)
{
    const struct heard_end *a = left, *b = right;
    return (a->cursor > b->cursor) - (a->cursor < b->cursor);
}

uint64_t status_reply_cursor_end(const struct status_reply *reply, const struct meta_cursor *cursor)
{
    const struct buffer *ends = &reply->cursor_ends;
    struct heard_end key = {.cursor = cursor->id};
    const struct heard_end *found =
        ends->size ? bsearch(&key, ends->data, ends->size / sizeof key, sizeof key, compare_cursors)
                   : NULL;
    return found ? found->offset : NEVER;
}

static void code_end(struct codec *codec, struct heard_end *end)
{
    codec_u64(codec, &end->cursor);
    codec_u64(codec, &end->offset);
}

static void code_status(struct codec *codec, struct leader_status *status)
{
    codec_node(codec, &status->leader);
    codec_u64(codec, &status->leo);
    codec_u64(codec, &status->hw);
    codec_small(codec, &status->replica_count, ASSIGNED_MAX);
    for (uint32_t i = 0; i < status->replica_count; i++) {
        codec_node(codec, &status->replicas[i].node);
        codec_bool(codec, &status->replicas[i].known);
        codec_u64(codec, &status->replicas[i].leo);
        codec_u64(codec, &status->replicas[i].lag_ms);
    }
}

void status_reply_encode(const struct partition *partition, struct buffer *payload)
{
    struct leader_status status;
    leader_status(partition->leader, &status);
    struct codec codec = codec_encoder(payload);
    code_status(&codec, &status);

    const struct meta_partition *meta =
        metadata_partition(partition->host->metadata, partition->id);
    for (const struct meta_cursor *each = meta->cursors; each; each = each->by_name.next)
        code_end(&codec, &(struct heard_end){each->id, cursor_end_in_log(partition, each)});
}

void status_reply_decode(struct slice payload, struct status_reply *reply)
{
    struct leader_status status = {0};
    struct codec codec = codec_decoder(payload);
    code_status(&codec, &status);

    buffer_free(&reply->cursor_ends);
    for (size_t i = 0; i < PARTITION_CURSORS_MAX && !codec.failed && codec.input.size > 0; i++) {
        struct heard_end end;
        code_end(&codec, &end);
        if (!codec.failed)
            buffer_append(&reply->cursor_ends, &end, sizeof end);
    }
    if (codec_complete(&codec)) {
        free(reply->leader);
        reply->leader = memory_copy(&status, sizeof status);
    }
}

void status_reply_free(struct status_reply *reply)
{
    free(reply->leader);
    buffer_free(&reply->cursor_ends);
}
