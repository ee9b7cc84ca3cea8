#include "replication/client/cursors/lag.h"

#include "replication/metadata/cursor_files.h"
#include "replication/node/internal.h"

/* They are listed as a partition's cursors are, in order of id. */
struct heard_end {
    uint64_t cursor;
    uint64_t offset;
};

/* Just past a file's last record, if the cursor has yet to deliver that; or 0. */
static uint64_t file_end(const struct local *local, const struct meta_cursor *cursor,
                         const struct meta_file *file)
{
    uint64_t end = file ? log_file_end(local->partition.log, file->id).offset : 0;
    return end && end > cursor_files_from(cursor, file) ? end : 0;
}

/* In a lineage only the live file can be empty. */
static uint64_t own_end(const struct local *local, const struct meta_cursor *cursor)
{
    uint64_t end = 0;
    for (size_t i = 0; i < cursor_source_count(cursor); i++) {
        const struct meta_file *newest =
            cursor_source_newest(local->node->metadata, cursor_source_at(cursor, i));
        uint64_t last = file_end(local, cursor, newest);
        last = last ? last : file_end(local, cursor, newest->predecessor);
        end = MAX(end, last);
    }
    return end;
}

static int compare_cursors(const void *left, const void *right)
{
    const struct heard_end *a = left, *b = right;
    return (a->cursor > b->cursor) - (a->cursor < b->cursor);
}

static uint64_t heard_end(const struct local *local, const struct meta_cursor *cursor)
{
    const struct buffer *ends = &local->size_cache.cursor_ends;
    struct heard_end key = {.cursor = cursor->id};
    const struct heard_end *found =
        ends->size ? bsearch(&key, ends->data, ends->size / sizeof key, sizeof key, compare_cursors)
                   : NULL;
    return found ? found->offset : NEVER;
}

uint64_t lag_of(const struct node *node, const struct meta_cursor *cursor, uint64_t hw)
{
    const struct local *local = local_find(node, cursor->partition->id);
    if (!local)
        return 0; /* The node is still starting, and knows no HW. */

    const struct log *log = local->partition.log;
    uint64_t end =
        log && log_state(log)->hw >= hw ? own_end(local, cursor) : heard_end(local, cursor);
    end = MIN(end, hw);
    return end - MIN(cursor->offset, end);
}

static void code_end(struct codec *codec, struct heard_end *end)
{
    codec_u64(codec, &end->cursor);
    codec_u64(codec, &end->offset);
}

void lag_encode_ends(struct codec *codec, const struct local *local)
{
    const struct meta_partition *meta =
        metadata_partition(local->node->metadata, local->partition.id);
    for (const struct meta_cursor *each = meta->cursors; each; each = each->by_name.next)
        code_end(codec, &(struct heard_end){each->id, own_end(local, each)});
}

void lag_decode_ends(struct codec *codec, struct local *local)
{
    struct buffer *ends = &local->size_cache.cursor_ends;
    buffer_free(ends);
    for (size_t i = 0; i < PARTITION_CURSORS_MAX && !codec->failed && codec->input.size > 0; i++) {
        struct heard_end end;
        code_end(codec, &end);
        if (!codec->failed)
            buffer_append(ends, &end, sizeof end);
    }
}
