/* Mending damage below HW with a peer's copy. Everything is checked before anything is written. */
#include <endian.h>
#include <string.h>

#include "replication/base/checksum.h"
#include "replication/log/internal.h"

enum verdict {
    COPY_REFUSED,
    COPY_FITS, /* Write the bytes. */
    COPY_OVERRULES, /* Write the block's checksum too. */
};

static struct extent sum_extent(const struct ledger_file *file, uint64_t position)
{
    return (struct extent){{PART_SUMS, file->id}, position / BLOCK_BYTES * SUM_BYTES, SUM_BYTES};
}

/* Judges the copy of one block. It may be short, if HW has moved since the damage was found. */
static enum verdict judge_block(struct log *log, const struct ledger_file *file, uint64_t position,
                                struct slice copy, bool trusted)
{
    const struct file_end *committed = &file->end[VIEW_HW];
    size_t size = MIN(committed->size - position, BLOCK_BYTES);
    uint8_t block[BLOCK_BYTES] = {0};
    struct extent extent = {{PART_DATA, file->id}, position, size};
    bool same = folder_read(&log->folder, extent, block, NULL) >= (ssize_t)copy.size &&
                memcmp(block, copy.data, copy.size) == 0;

    uint32_t expected = htole32(committed->partial_sum);
    bool known = size < BLOCK_BYTES || folder_read(&log->folder, sum_extent(file, position),
                                                   &expected, NULL) == SUM_BYTES;
    memcpy(block, copy.data, copy.size);
    if (known && checksum(0, block, size) == le32toh(expected))
        return COPY_FITS;
    if (!same && !trusted)
        return COPY_REFUSED;
    if (copy.size < size)
        return COPY_FITS; /* The next read finds out about the rest. */

    /* A partial block's checksum came from a sound entry, so it is the copy that is wrong. */
    return size == BLOCK_BYTES ? COPY_OVERRULES : COPY_REFUSED;
}

static int conclude(struct log *log, int rc)
{
    log_forget(log);
    if (rc < 0)
        return rc == -ENOSPC ? rc : log_fail(log, rc, "repair the log");
    log_flush(log);
    return 0;
}

static int write_copy(struct log *log, struct ledger_file *file, uint64_t position,
                      struct slice bytes, const enum verdict *verdicts)
{
    struct extent extent = {{PART_DATA, file->id}, position, bytes.size};
    int rc = folder_write(&log->folder, extent, bytes.data);
    if (rc == 0)
        ledger_set_dirty(&log->ledger, file, true);

    bool overruled = false;
    for (size_t at = 0; rc == 0 && at < bytes.size; at += BLOCK_BYTES) {
        if (verdicts[at / BLOCK_BYTES] != COPY_OVERRULES)
            continue;
        uint32_t sum = htole32(checksum(0, bytes.data + at, BLOCK_BYTES));
        rc = folder_write(&log->folder, sum_extent(file, position + at), &sum);
        overruled |= rc == 0;
    }
    file->sums_dirty |= overruled;
    log->sums_repaired |= overruled;
    return rc;
}

int log_repair_block(struct log *log, const struct damage *damage, struct slice bytes, bool trusted)
{
    if (log->state.failure)
        return log->state.failure;
    struct ledger_file *file = read_file(log, damage->file);
    uint64_t position = damage->position;
    if (damage->kind != DAMAGE_BLOCK || !file || bytes.size != damage->length || bytes.size == 0 ||
        bytes.size > READ_BYTES_MAX || position != block_start(position) ||
        position > file->end[VIEW_HW].size || bytes.size > file->end[VIEW_HW].size - position)
        return -EBADMSG;

    enum verdict verdicts[READ_BYTES_MAX / BLOCK_BYTES] = {COPY_REFUSED};
    for (size_t at = 0; at < bytes.size; at += BLOCK_BYTES) {
        struct slice copy = {bytes.data + at, MIN(bytes.size - at, BLOCK_BYTES)};
        verdicts[at / BLOCK_BYTES] = judge_block(log, file, position + at, copy, trusted);
        if (verdicts[at / BLOCK_BYTES] == COPY_REFUSED)
            return -EBADMSG;
    }
    return conclude(log, write_copy(log, file, position, bytes, verdicts));
}

/* Whether the batch ends where entry `index` + 1 starts, or leaves room if that is damaged too. */
static bool fits_next(struct log *log, uint64_t index, const struct batch *batch)
{
    const struct journal *journal = &log->journal;
    const struct segment *segment = journal_segment_of(journal, index);
    const struct point *hw = &log->ledger.at[VIEW_HW];
    struct journal_place bound = {hw->offset, hw->index};
    if (journal_segment_end(journal, segment) < bound.index)
        bound = (struct journal_place){segment[1].base_offset, segment[1].first_index};

    struct entry next;
    if (index + 1 == bound.index)
        return batch_end(batch) == bound.offset;
    if (journal_probe(&log->journal, index + 1, &next, NULL) == 0)
        return batch_end(batch) == next.batch.base_offset && batch->time_ms <= next.batch.time_ms;
    return batch_end(batch) + (bound.index - index - 1) <= bound.offset;
}

static bool fits_journal(struct log *log, uint64_t index, const struct batch *batch)
{
    struct entry previous;
    if (index >= log->ledger.at[VIEW_HW].index ||
        (index > 0 && journal_probe(&log->journal, index - 1, &previous, NULL) == 0 &&
         previous.batch.time_ms > batch->time_ms))
        return false;
    return epoch_cache_epoch_at(&log->epochs, (int64_t)batch->base_offset) == batch->epoch &&
           epoch_cache_epoch_at(&log->epochs, (int64_t)batch_end(batch) - 1) == batch->epoch &&
           fits_next(log, index, batch);
}

/* Continues `*sum` over a span of verified bytes. Returns false if they are damaged. */
static bool sum_verified(struct log *log, const struct ledger_file *file, struct span span,
                         uint32_t *sum)
{
    for (uint64_t at = span.start; at < span.end; at += READ_BYTES_MAX) {
        struct span piece = {at, MIN(span.end, at + READ_BYTES_MAX)};
        struct damage damage;
        if (read_blocks(log, file, piece, true, &damage) < 0)
            return false;
        *sum = checksum(*sum, log->store->blocks.data + at % BLOCK_BYTES, piece.end - at);
    }
    return true;
}

/* Checks the batch against its file, and completes the entry from it. Damaged bytes refute nothing,
 * and their turn comes once the entry can be read. */
static bool fits_file(struct log *log, struct entry *entry)
{
    const struct batch *batch = &entry->batch;
    const struct ledger_file *file = ledger_file(&log->ledger, batch->file);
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

int log_repair_entry(struct log *log, const struct batch *batch)
{
    if (log->state.failure)
        return log->state.failure;
    if (!entry_valid_batch(batch) || batch_end(batch) > log->state.hw)
        return -EBADMSG;

    journal_forget(&log->journal);
    struct journal_place place;
    struct entry entry = {.batch = *batch};
    int rc = journal_find(&log->journal, batch->base_offset, &place, NULL);
    if (rc == -EINVAL || place.offset != batch->base_offset ||
        !fits_journal(log, place.index, batch) || !fits_file(log, &entry))
        return -EBADMSG;
    if (rc == 0)
        return 0; /* It is sound by now, and stays as it is. */
    return conclude(log, journal_overwrite(&log->journal, place.index, &entry));
}
