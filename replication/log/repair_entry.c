/* Repairing journal entries below HW with a peer's copy, from the start of the damage.
 *
 * Replicas merge at different times, so around removed files the peer's batches need not be as many
 * as the slots that they are to fill. If slots run out or are left over, the segment is rewritten.
 */
#include <string.h>

#include "replication/base/checksum.h"
#include "replication/log/flush.h"
#include "replication/log/merge.h"
#include "replication/log/read.h"
#include "replication/log/removal.h"
#include "replication/log/repair.h"
#include "replication/log/state.h"
#include "replication/log/store.h"

enum { COPY_BYTES = 2048 * ENTRY_BYTES, SPARE_SLOTS_MAX = 256 };

/* Damaged entries in a row, within one segment and below HW. */
struct hole {
    struct journal_place start, end;
    int64_t earliest_ms, latest_ms; /* What its neighbours allow. */
};

static struct hole measure_hole(struct log *log, struct journal_place start)
{
    struct journal *journal = &log->journal;
    const struct segment *segment = journal_segment_of(journal, start.index);
    const struct batch_boundary *hw = &log->summary.at[VIEW_HW];
    struct hole hole = {start, {hw->offset, hw->index}, 0, INT64_MAX};
    if (journal_segment_end(journal, segment) < hw->index)
        hole.end = (struct journal_place){segment[1].base_offset, segment[1].first_index};

    struct entry entry;
    if (start.index > 0 && journal_probe(journal, start.index - 1, &entry, NULL) == 0)
        hole.earliest_ms = entry.batch.time_ms;
    for (uint64_t index = start.index + 1; index < hole.end.index; index++) {
        if (journal_probe(journal, index, &entry, NULL) == 0) {
            hole.end = (struct journal_place){entry.batch.base_offset, index};
            hole.latest_ms = entry.batch.time_ms;
        }
    }
    return hole;
}

/* Cuts a merged batch off at the end of the hole. Whose batch ended there is not known, but that
 * producer has a later one among the merged batches. */
static void clip(struct batch *batch, const struct hole *hole)
{
    if (batch_end(batch) <= hole->end.offset)
        return;
    batch->record_count = (uint32_t)(hole->end.offset - batch->base_offset);
    batch->time_ms = hole->earliest_ms;
    batch->origin = 0;
    batch->producer = batch->sequence = 0;
}

/* Without removed files, every replica has the same batches with the same times. */
static bool fits_exactly(const struct batch *batch, const struct hole *hole)
{
    uint64_t records_left = hole->end.offset - batch_end(batch);
    uint64_t slots_left = hole->end.index - hole->start.index - 1;
    return (slots_left ? records_left >= slots_left : records_left == 0) &&
           batch->time_ms >= hole->earliest_ms && batch->time_ms <= hole->latest_ms;
}

static bool fits_epoch(const struct log *log, const struct batch *batch)
{
    return epoch_cache_epoch_at(&log->epochs, (int64_t)batch->base_offset) == batch->epoch &&
           epoch_cache_epoch_at(&log->epochs, (int64_t)batch_end(batch) - 1) == batch->epoch;
}

/* Continues `*sum` over a span of verified bytes. Returns false if they are damaged. */
static bool sum_verified(struct log *log, const struct log_summary_file *file, struct span span,
                         uint32_t *sum)
{
    for (uint64_t at = span.start; at < span.end; at += READ_BYTES_MAX) {
        struct span chunk = {at, MIN(span.end, at + READ_BYTES_MAX)};
        struct damage damage;
        if (read_blocks(log, file, chunk, true, &damage) < 0)
            return false;
        *sum = checksum(*sum, log->store->blocks.data + at % BLOCK_BYTES, chunk.end - at);
    }
    return true;
}

/* Checks the batch against its file, and completes the entry from it. If those bytes are damaged
 * too, the batch is accepted, and they are repaired once the entry can be read. */
static bool fits_file(struct log *log, struct entry *entry)
{
    const struct batch *batch = &entry->batch;
    const struct log_summary_file *file = log_summary_file(&log->summary, batch->file);
    if (!file || file->removed || (batch->flags & BATCH_REMOVED))
        return true;
    uint64_t end = batch->position + batch->length;
    if (end > file->end[VIEW_HW].size)
        return false;

    uint32_t sum = 0;
    sum_verified(log, file, (struct span){block_start(end), end}, &entry->partial_sum);
    return !sum_verified(log, file, (struct span){batch->position, end}, &sum) ||
           sum == batch->checksum;
}

/* Copies `size` bytes of a segment to `position` in the draft. What the segment lacks becomes
 * zeros. */
static int copy_to_draft(struct log_dir *dir, struct extent from, uint64_t position)
{
    uint8_t *bytes = memory_resize(NULL, COPY_BYTES);
    int rc = 0;
    for (size_t done = 0; rc == 0 && done < from.size; done += COPY_BYTES) {
        size_t size = MIN(from.size - done, COPY_BYTES);
        struct extent to = {disk_file_single(DISK_FILE_SEGMENT_DRAFT), position + done, size};
        memset(bytes, 0, size);
        ssize_t count = log_dir_read(
            dir, (struct extent){from.disk_file, from.position + done, size}, bytes, NULL);
        rc = count < 0 ? (int)count : log_dir_write(dir, to, bytes);
    }
    free(bytes);
    return rc;
}

/* Writes the segment as a draft in which `patch` stands for the hole. */
static int write_draft(struct log *log, const struct segment *segment, const struct hole *hole,
                       struct slice patch)
{
    struct log_dir *dir = &log->dir;
    struct disk_file draft = disk_file_single(DISK_FILE_SEGMENT_DRAFT),
                     disk_file = segment_file(segment);
    uint64_t start = (hole->start.index - segment->first_index) * ENTRY_BYTES;
    uint64_t end = (hole->end.index - segment->first_index) * ENTRY_BYTES;
    uint64_t rest = (journal_segment_end(&log->journal, segment) - hole->end.index) * ENTRY_BYTES;

    int rc = log_dir_trim(dir, draft, 0);
    if (rc == 0)
        rc = copy_to_draft(dir, (struct extent){disk_file, 0, start}, 0);
    if (rc == 0)
        rc = log_dir_write(dir, (struct extent){draft, start, patch.size}, patch.data);
    if (rc == 0)
        rc = copy_to_draft(dir, (struct extent){disk_file, end, rest}, start + patch.size);
    if (rc == 0)
        rc = log_dir_sync_file(dir, draft);
    log_dir_release_file(dir, draft);
    return rc;
}

/* Replaces the hole by the entry, and by fresh slots if records are left. This blocks: the segment
 * may be the one that is appended to. */
static int resize_hole(struct log *log, const struct hole *hole, const struct entry *entry)
{
    struct segment *segment = journal_segment_of(&log->journal, hole->start.index);
    uint64_t slots = 1 + MIN(hole->end.offset - batch_end(&entry->batch), SPARE_SLOTS_MAX);
    uint64_t entry_count = journal_segment_end(&log->journal, segment) - segment->first_index -
                           (hole->end.index - hole->start.index) + slots;
    uint8_t *patch = memory_zeroed(slots * ENTRY_BYTES);
    entry_encode(entry, log->dir.id, patch);
    int rc = write_draft(log, segment, hole, (struct slice){patch, slots * ENTRY_BYTES});
    free(patch);

    if (rc == 0)
        rc = merge_adopt_draft(log, segment, 1, entry_count, hole->end.offset);
    if (rc < 0) {
        log_dir_remove(&log->dir, disk_file_single(DISK_FILE_SEGMENT_DRAFT)); /* Best effort. */
        return rc;
    }
    rc = flush_store_checkpoint(log);
    return rc < 0 ? log_fail(log, rc, "repair the log") : 0;
}

static int fill_hole(struct log *log, const struct hole *hole, const struct entry *entry,
                     bool exact)
{
    bool last_slot = hole->start.index + 1 == hole->end.index;
    bool last_batch = batch_end(&entry->batch) == hole->end.offset;

    /* A replay must not look for the rest of a file whose batch is about to lose its position. */
    if (entry->batch.flags & BATCH_REMOVED)
        removal_record_kept(log);
    if ((entry->batch.flags & BATCH_REMOVED) && removal_pending(log))
        return -EAGAIN;

    /* A checkpoint inside the hole would pin an offset to one of its slots. */
    merge_note_change(log, hole->start.offset);
    bool quiet = log->state.checkpointed && !merge_busy(log);
    if (!exact && !(last_slot && last_batch) && !quiet) {
        if (!log->state.checkpointed)
            log_checkpoint(log);
        return -EAGAIN;
    }
    return repair_finish(log, last_slot == last_batch
                                  ? journal_overwrite(&log->journal, hole->start.index, entry)
                                  : resize_hole(log, hole, entry));
}

int log_repair_entry(struct log *log, const struct batch *batch)
{
    if (log->state.failure)
        return log->state.failure;
    if (!entry_valid_batch(batch) || batch->base_offset >= log->state.hw)
        return -EBADMSG;

    journal_drop_read_ahead(&log->journal);
    struct journal_place place = {.offset = batch->base_offset};
    struct entry entry;
    if (journal_locate(&log->journal, &place, &entry, NULL) == 0) /* It is sound by now. */
        return place.offset == batch->base_offset || (entry.batch.flags & BATCH_MERGED) ? 0
                                                                                        : -EBADMSG;
    if (place.offset != batch->base_offset || place.index >= log->summary.at[VIEW_HW].index)
        return -EBADMSG;

    struct hole hole = measure_hole(log, place);
    entry = (struct entry){.batch = *batch};
    bool exact = log_summary_all_live(&log->summary, VIEW_HW) && !(batch->flags & BATCH_REMOVED);
    if (hole.end.offset <= place.offset || hole.end.offset > log->state.hw)
        return -EBADMSG;
    if (batch->flags & BATCH_MERGED)
        clip(&entry.batch, &hole);
    if (batch_end(&entry.batch) > hole.end.offset || (exact && !fits_exactly(batch, &hole)) ||
        !fits_epoch(log, &entry.batch) || !fits_file(log, &entry))
        return -EBADMSG;

    entry.batch.time_ms = MAX(entry.batch.time_ms, hole.earliest_ms);
    if (!log_summary_file(&log->summary, batch->file))
        entry.batch.flags |= BATCH_REMOVED; /* Its tombstone may be gone. */
    return fill_hole(log, &hole, &entry, exact);
}
