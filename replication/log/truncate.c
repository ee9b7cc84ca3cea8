#include "replication/log/truncate.h"

#include <inttypes.h>

#include "replication/log/batch_merger.h"
#include "replication/log/flush.h"
#include "replication/log/flush_scheduler.h"
#include "replication/log/lost_found.h"
#include "replication/log/merge.h"
#include "replication/log/state.h"

/* Everything below the old recovery point is durable, so the new checkpoint needs no flush. An
 * obsolete segment that was left beyond the cut would pass for lost records. */
static int lower_checkpoint(struct log *log)
{
    int rc = flush_store_checkpoint(log);
    return rc < 0 ? rc : flush_purge_obsolete(log);
}

static int lower_stored_offsets(struct log *log, uint64_t old_hw)
{
    /* The last process may have left a tombstone or a lower checkpoint that is not durable. So may
     * a flush that is under way. */
    bool cuts = log->summary.at[VIEW_LEO].index < log->journal.count;
    bool unsynced =
        log->state.awaits_first_flush || (log->checkpoint.lowering && log->awaited.files);
    int rc = unsynced && cuts ? log_dir_sync(&log->dir) : 0;
    log->checkpoint.lowering &= !cuts;

    if (rc == 0 && log->state.leo < log->checkpoint.recovery_point)
        rc = lower_checkpoint(log);
    if (rc == 0)
        rc = log_store_bookmark(log);

    /* If a power cut brought the old HW back, it would commit whatever is appended next. */
    if (rc == 0 && log->state.hw < old_hw)
        rc = log_dir_sync_file(&log->dir, disk_file_single(DISK_FILE_BOOKMARK));
    return rc;
}

/* Block checksums beyond the new ends stay, unread, until appends overwrite them. */
static int trim_files(struct log *log)
{
    int rc = 0;
    for (struct log_summary_file *file = log->summary.changed; file && rc == 0;
         file = file->changed_next) {
        if (!file->removed)
            rc = log_dir_trim(&log->dir, disk_file_of(DISK_FILE_DATA, file->id),
                              file->end[VIEW_LEO].size);
    }
    return rc;
}

int truncate_disk(struct log *log, uint64_t old_hw, bool save)
{
    struct log_summary *summary = &log->summary;
    if (summary->at[VIEW_LEO].offset <= summary->at[VIEW_HW].offset)
        log_summary_lower_hw(summary);
    log_publish(log);
    log_drop_read_ahead(log);
    merge_note_change(log, log->state.leo);

    int rc = save ? log_save_cut_bytes(log) : 0;
    if (rc == 0)
        rc = lower_stored_offsets(log, old_hw);
    if (rc == 0)
        rc = journal_cut(&log->journal, summary->at[VIEW_LEO].index);
    if (rc < 0)
        return rc;
    assert(log->checkpoint.recovery_point <= log->state.leo);
    return trim_files(log);
}

/* The summary cannot be rebuilt beyond a damaged entry, so the cut moves down to it. The records in
 * between can be fetched again: they lie below the cut because the leader has them. */
static int cut_at_damage(struct log *log, uint64_t offset)
{
    struct problem problem;
    problem_set(&problem, -EBADMSG,
                "the journal in %s is damaged at offset %" PRIu64
                ", so it is cut there and not at %" PRIu64,
                log->dir.path, log->summary.at[VIEW_LEO].offset, offset);
    problem_remedy(&problem, "the records are fetched again; check that disk");
    log_report(log, &problem);
    return log_mark_suspect(log);
}

/* Moves the summary's LEO back to `offset`, or to damage below it, which sets `*save`. */
static int rewind_summary(struct log *log, uint64_t offset, bool *save)
{
    if (offset < log->state.hw)
        log_summary_rewind_to_start(&log->summary);
    else
        log_summary_rewind_to_hw(&log->summary);

    int rc = log_advance(log, VIEW_LEO, offset);
    if (rc == -EBADMSG) {
        *save = true;
        rc = cut_at_damage(log, offset);
    }
    if (rc < 0)
        log_summary_rewind_to_hw(&log->summary); /* What can be read must still make sense. */
    return rc;
}

/* Moves an offset inside a merged batch back to its start. No bytes go with the records between. */
static int align_cut(struct log *log, uint64_t *offset)
{
    struct journal_place place = {.offset = *offset};
    struct entry entry;
    if (journal_locate(&log->journal, &place, &entry, NULL) < 0 || place.offset == *offset)
        return 0;
    *offset = place.offset;
    return entry.batch.flags & BATCH_MERGED ? 0 : -EINVAL;
}

static bool locate_removed(struct log *log, uint64_t offset, struct batch *batch)
{
    struct entry entry;
    if (journal_locate(&log->journal, &(struct journal_place){.offset = offset}, &entry, NULL) < 0)
        return false;
    *batch = entry.batch;
    return batch->flags & BATCH_REMOVED;
}

/* A merged batch may stand for batches of a producer whose sequence only a later entry of the run
 * has. So a cut inside a committed run takes that batch too, and the leader's is fetched. */
static uint64_t widen_cut(struct log *log, uint64_t offset)
{
    struct batch batch;
    if (offset >= log->state.hw || !locate_removed(log, offset, &batch))
        return offset;
    int32_t epoch = batch.epoch;
    for (size_t i = 0; i < MERGER_BATCHES_MAX && batch.base_offset > 0; i++) {
        if (!locate_removed(log, batch.base_offset - 1, &batch) || batch.epoch != epoch)
            break;
        if (batch.flags & BATCH_MERGED)
            offset = batch.base_offset;
    }
    return offset;
}

int log_truncate(struct log *log, uint64_t offset, bool save)
{
    if (log->state.failure)
        return log->state.failure;
    offset = MIN(offset, log->state.leo);
    if (offset < log->state.leo && align_cut(log, &offset) < 0)
        return -EINVAL;
    offset = widen_cut(log, offset);
    bool cuts = offset < log->state.leo;
    uint64_t old_hw = log->state.hw;
    save |= offset < old_hw;

    int rc = cuts ? rewind_summary(log, offset, &save) : 0;
    if (offset < old_hw)
        log->state.shown_hw = offset;
    epoch_cache_truncate_from_end(&log->epochs, (int64_t)log->summary.at[VIEW_LEO].offset);

    if (rc == 0)
        rc = truncate_disk(log, old_hw, save);
    if (rc < 0)
        log_fail(log, rc, "truncate the log");
    flush_note_cut(log);
    flush_scheduler_store_end(log, cuts);
    return rc;
}
