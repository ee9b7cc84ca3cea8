/* log_iterator: reading batches in order, for followers and checks. What is read ahead belongs to
 * the store, so an iterator costs nothing. */
#include "replication/log/batch_merger.h"
#include "replication/log/prefetch.h"
#include "replication/log/read.h"
#include "replication/log/state.h"
#include "replication/log/store.h"

enum { COPY_SCAN_ENTRIES_MAX = 1 << 17 };

struct log_iterator {
    struct log *log;
    struct journal_place place; /* Its index is a guess: the journal may have been merged since. */
};

struct log_iterator *log_iterator_open(struct log *log, uint64_t offset)
{
    struct log_iterator *iterator = memory_zeroed(sizeof *iterator);
    *iterator = (struct log_iterator){.log = log, .place.offset = offset};
    for (enum view view = 0; view < VIEW_COUNT; view++) {
        if (log->summary.at[view].offset == offset)
            iterator->place.index = log->summary.at[view].index;
    }
    log_drop_read_ahead(log); /* Whoever opens an iterator to check the disk must see the disk. */
    return iterator;
}

void log_iterator_close(struct log_iterator *iterator)
{
    free(iterator);
}

static int describe_tail_damage(struct log *log, uint64_t offset, struct damage *damage)
{
    *damage = (struct damage){.kind = DAMAGE_TAIL, .offset = offset};
    log_note_tail_damage(log);
    return -EBADMSG;
}

static int read_entry(struct log_iterator *iterator, bool wait, struct entry *entry,
                      struct damage *damage)
{
    struct log *log = iterator->log;
    struct journal_place place = iterator->place;
    struct extent cold = {0};
    int rc = journal_locate(&log->journal, &place, entry, wait ? NULL : &cold);
    if (rc == 0) {
        iterator->place.index = place.index;
        if (entry->batch.flags & BATCH_MERGED)
            entry->batch = batch_merged(iterator->place.offset, &entry->batch);
        return entry->batch.base_offset == iterator->place.offset ? 0 : -EINVAL;
    }
    if (rc == -EAGAIN)
        return prefetch_start(log, cold);
    if (place.offset >= log->state.hw)
        return describe_tail_damage(log, place.offset, damage);
    *damage = (struct damage){.kind = DAMAGE_ENTRY, .offset = place.offset};
    return -EBADMSG;
}

/* A batch may be longer than a repair, so the block checksums narrow the damage down. */
static int describe_block_damage(struct log *log, const struct log_summary_file *file,
                                 const struct batch *batch, struct damage *damage)
{
    uint64_t committed = file->end[VIEW_HW].size;
    uint64_t end = batch->position + batch->length;
    if (end > committed) {
        *damage = (struct damage){.kind = DAMAGE_ENTRY, .offset = batch->base_offset};
        return -EBADMSG;
    }

    /* If they find nothing, as after a read that failed only once, the first blocks are reported.
     */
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
        return prefetch_start(log, cold);
    if (batch->base_offset >= log->state.hw)
        return describe_tail_damage(log, batch->base_offset, damage);
    return describe_block_damage(log, file, batch, damage);
}

int log_iterator_next(struct log_iterator *iterator, bool wait, struct batch *batch,
                      struct slice *payload, struct damage *damage)
{
    struct log *log = iterator->log;
    if (iterator->place.offset >= log->state.leo)
        return iterator->place.offset == log->state.leo ? -ENODATA : -EINVAL;

    struct entry entry = {0};
    int rc = read_entry(iterator, wait, &entry, damage);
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
    iterator->place = (struct journal_place){batch_end(batch), iterator->place.index + 1};
    return 0;
}

/* Whatever stops this early, the batch is true as far as it goes. */
static void merge_onward(struct log *log, struct log_walk walk, bool wait, struct batch *batch)
{
    struct batch_merger merger = {.count = 1, .batches[0] = *batch};
    struct batch next;
    struct damage damage;
    for (size_t i = 0; i < COPY_SCAN_ENTRIES_MAX; i++) {
        if (log_walk_next(log, &walk, wait, &next, &damage) < 0 || !(next.flags & BATCH_REMOVED) ||
            !batch_merger_add(&merger, &next))
            break;
    }
    *batch = merger.batches[0];
}

int log_copy_entry(struct log *log, uint64_t offset, bool wait, struct batch *batch,
                   struct damage *damage)
{
    struct log_iterator *iterator = log_iterator_open(log, offset);
    int rc = log_iterator_next(iterator, wait, batch, NULL, damage);
    if (rc == 0 && (batch->flags & BATCH_REMOVED))
        merge_onward(log, (struct log_walk){iterator->place.offset, iterator->place.index}, wait,
                     batch);
    log_iterator_close(iterator);
    return rc;
}
