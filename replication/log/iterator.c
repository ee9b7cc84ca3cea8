/* Reading batches in order. What is read ahead belongs to the store, so a cursor costs nothing. */
#include "replication/log/internal.h"
#include "replication/log/run.h"

enum { COPY_SCAN_ENTRIES_MAX = 1 << 17 };

struct log_iterator {
    struct log *log;
    struct journal_place place; /* Its index is a guess: the journal may have been merged since. */
};

struct log_iterator *log_iterator_open(struct log *log, uint64_t offset)
{
    struct log_iterator *cursor = memory_zeroed(sizeof *cursor);
    *cursor = (struct log_iterator){.log = log, .place.offset = offset};
    for (enum view view = 0; view < VIEW_COUNT; view++) {
        if (log->summary.at[view].offset == offset)
            cursor->place.index = log->summary.at[view].index;
    }
    log_forget(log); /* Whoever opens a cursor to check the disk must see the disk. */
    return cursor;
}

void log_iterator_close(struct log_iterator *cursor)
{
    free(cursor);
}

static int blame_tail(struct log *log, uint64_t offset, struct damage *damage)
{
    *damage = (struct damage){.kind = DAMAGE_TAIL, .offset = offset};
    log_note_tail_damage(log);
    return -EBADMSG;
}

static int read_entry(struct log_iterator *cursor, bool wait, struct entry *entry,
                      struct damage *damage)
{
    struct log *log = cursor->log;
    struct journal_place place = cursor->place;
    struct extent cold = {0};
    int rc = journal_locate(&log->journal, &place, entry, wait ? NULL : &cold);
    if (rc == 0) {
        cursor->place.index = place.index;
        if (entry->batch.flags & BATCH_MERGED)
            entry->batch = batch_merged(cursor->place.offset, &entry->batch);
        return entry->batch.base_offset == cursor->place.offset ? 0 : -EINVAL;
    }
    if (rc == -EAGAIN)
        return read_cached(log, cold);
    if (place.offset >= log->state.hw)
        return blame_tail(log, place.offset, damage);
    *damage = (struct damage){.kind = DAMAGE_ENTRY, .offset = place.offset};
    return -EBADMSG;
}

/* A batch may be longer than a repair, so the block checksums narrow the damage down. */
static int blame_blocks(struct log *log, const struct log_summary_file *file,
                        const struct batch *batch, struct damage *damage)
{
    uint64_t committed = file->end[VIEW_HW].size;
    uint64_t end = batch->position + batch->length;
    if (end > committed) {
        *damage = (struct damage){.kind = DAMAGE_ENTRY, .offset = batch->base_offset};
        return -EBADMSG;
    }

    /* If they find nothing, as after a read that failed only once, the first blocks are blamed. */
    uint64_t start = block_start(batch->position);
    end = MIN(block_start(end + BLOCK_BYTES - 1), committed);
    *damage = (struct damage){.kind = DAMAGE_BLOCK,
                              .file = file->id,
                              .position = start,
                              .length = (uint32_t)MIN(end - start, READ_BYTES_MAX)};
    for (uint64_t at = start; at < end; at += READ_BYTES_MAX) {
        if (read_blocks(log, file, (struct span){at, MIN(end, at + READ_BYTES_MAX)}, true, damage))
            break;
    }
    damage->offset = batch->base_offset;
    return -EBADMSG;
}

static int read_payload(struct log *log, const struct log_summary_file *file,
                        const struct batch *batch, bool wait, struct slice *payload,
                        struct damage *damage)
{
    struct extent cold = {0};
    int rc = data_read_batch(&log->dir, &log->store->data_windows, batch, file->end[VIEW_LEO].size,
                             &payload->data, wait ? NULL : &cold);
    payload->size = rc == 0 ? batch->length : 0;
    if (rc == 0)
        return 0;
    if (rc == -EAGAIN)
        return read_cached(log, cold);
    if (batch->base_offset >= log->state.hw)
        return blame_tail(log, batch->base_offset, damage);
    return blame_blocks(log, file, batch, damage);
}

int log_iterator_next(struct log_iterator *cursor, bool wait, struct batch *batch,
                      struct slice *payload, struct damage *damage)
{
    struct log *log = cursor->log;
    if (cursor->place.offset >= log->state.leo)
        return cursor->place.offset == log->state.leo ? -ENODATA : -EINVAL;

    struct entry entry = {0};
    int rc = read_entry(cursor, wait, &entry, damage);
    if (rc != 0)
        return rc;

    const struct log_summary_file *file = log_summary_file(&log->summary, entry.batch.file);
    if (payload)
        *payload = (struct slice){0};
    if (!file || file->removed)
        entry.batch.flags |= BATCH_REMOVED;
    else if (payload && !(entry.batch.flags & BATCH_REMOVED))
        rc = read_payload(log, file, &entry.batch, wait, payload, damage);
    if (rc < 0)
        return rc;

    *batch = entry.batch;
    cursor->place = (struct journal_place){batch_end(batch), cursor->place.index + 1};
    return 0;
}

/* Whatever stops this early, the batch is true as far as it goes. */
static void merge_onward(struct log *log, struct log_walk walk, bool wait, struct batch *batch)
{
    struct run run = {.count = 1, .batches[0] = *batch};
    struct batch next;
    struct damage damage;
    for (size_t i = 0; i < COPY_SCAN_ENTRIES_MAX; i++) {
        if (log_walk_next(log, &walk, wait, &next, &damage) < 0 || !(next.flags & BATCH_REMOVED) ||
            !run_add(&run, &next))
            break;
    }
    *batch = run.batches[0];
}

int log_copy_entry(struct log *log, uint64_t offset, bool wait, struct batch *batch,
                   struct damage *damage)
{
    struct log_iterator *cursor = log_iterator_open(log, offset);
    int rc = log_iterator_next(cursor, wait, batch, NULL, damage);
    if (rc == 0 && (batch->flags & BATCH_REMOVED))
        merge_onward(log, (struct log_walk){cursor->place.offset, cursor->place.index}, wait,
                     batch);
    log_iterator_close(cursor);
    return rc;
}
