/* Opening and closing a log, appending and committing, and what it knows of its files. This is
 * the top of the directory: the files that it calls never call it, except by the flush observer. */
#include "replication/log/log.h"

#include "replication/log/flush.h"
#include "replication/log/flush_scheduler.h"
#include "replication/log/marks.h"
#include "replication/log/merge.h"
#include "replication/log/recovery.h"
#include "replication/log/removal.h"
#include "replication/log/ring_replay.h"
#include "replication/log/ring_user.h"
#include "replication/log/state.h"
#include "replication/log/store.h"

static void on_flush_success(struct log *log)
{
    marks_on_flush(log);
    removal_start(log);
}

static void on_flush_end(struct log *log)
{
    merge_step(log);
    if (!log->state.flushing && log->state.flushed == log->state.leo)
        log_dir_release(&log->dir); /* An idle log holds no descriptors. */
    log_publish(log);
}

int log_open(struct log_store *store, const char *name, uint32_t id,
             const struct log_observer *observer, struct log **out, struct problem *problem)
{
    struct log *log = store_add_log(store, name, id);
    if (!log)
        return problem_set(problem, -EBUSY, "the log of %s is still in use", name);
    log->observer = *observer;
    log->state.awaits_first_flush = true;
    flush_scheduler_open(log, (struct flush_observer){on_flush_success, on_flush_end});
    marks_open(log);
    merge_open(log);
    removal_open(log);
    ring_user_open(log, flush_scheduler_flush_files);

    int rc = ring_replay_log(log);
    rc = rc < 0 ? log_dir_explain(&log->dir, rc, problem) : recovery_run(log, problem);
    if (rc < 0) {
        log_close(log);
        return rc;
    }

    /* What the last process wrote may not be durable, so appends wait for a flush. */
    log_dir_release(&log->dir);
    log->dir.dirty = true;
    log->unsynced.bookmark = !log->state.created;
    ring_user_on_recovered(log);
    flush_suspend_appends(log);
    flush_scheduler_flush_files(log);
    flush_scheduler_bound_tail(log);
    removal_start(log);
    *out = log;
    return 0;
}

void log_close(struct log *log)
{
    if (!log)
        return;
    assert(!log->closed);
    ring_user_close(log);
    removal_close(log);
    merge_close(log);
    marks_close(log);
    flush_scheduler_close(log);
    log_drop_read_ahead(log);
    log_dir_release(&log->dir);
    journal_free(&log->journal);
    log_summary_free(&log->summary);
    epoch_cache_free(&log->epochs);
    buffer_free(&log->unsynced.obsolete);
    log->closed = true;
    store_collect(log);
}

const struct log_state *log_state(const struct log *log)
{
    return &log->state;
}

const struct epoch_cache *log_epochs(const struct log *log)
{
    return &log->epochs;
}

void log_begin_epoch(struct log *log, int32_t epoch)
{
    assert(epoch >= 0);
    if (epoch == epoch_cache_latest(&log->epochs))
        return;

    /* An earlier epoch without records is dropped, so that the cache is what a replay would make
     * it. */
    epoch_cache_truncate_from_end(&log->epochs, (int64_t)log->state.leo);
    epoch_cache_assign(&log->epochs, epoch, (int64_t)log->state.leo);

    int rc = log->state.failure ? 0 : log_store_bookmark(log);
    if (rc < 0)
        log_fail(log, rc, "record a new epoch");
    flush_scheduler_store_end(log, false);
}

void log_place(const struct log *log, struct batch *batch)
{
    const struct log_summary_file *file = log_summary_file(&log->summary, batch->file);
    batch->base_offset = log->state.leo;
    batch->position = file ? file->end[VIEW_LEO].size : 0;
    batch->time_ms = MAX(batch->time_ms, log->summary.at[VIEW_LEO].time_ms);
}

/* Times never fall along a log. But a merged batch may carry too early a time, and so may the
 * batches of a leader that has one. log_append() raises those. */
static bool time_fits(const struct log *log, const struct batch *batch)
{
    return batch->time_ms >= log->summary.at[VIEW_LEO].time_ms || (batch->flags & BATCH_MERGED) ||
           !log_summary_all_live(&log->summary, VIEW_LEO);
}

static bool continues(const struct log *log, const struct log_summary_file *file,
                      const struct batch *batch)
{
    if (!entry_valid_batch(batch) || batch->base_offset != log->state.leo ||
        batch->epoch != epoch_cache_latest(&log->epochs) || !time_fits(log, batch))
        return false;
    if (batch->flags & BATCH_REMOVED)
        return true;
    return file ? !file->removed && batch->position == file->end[VIEW_LEO].size
                : batch->position == 0;
}

/* The entry comes last: after a process crash, an entry that is there has its bytes. */
static int write_batch(struct log *log, struct log_summary_file *file, struct entry *entry,
                       const uint8_t *payload)
{
    const struct batch *batch = &entry->batch;
    struct extent extent = {disk_file_of(DISK_FILE_DATA, file->id), batch->position, batch->length};
    int rc = log_dir_write_bulk(&log->dir, extent, payload);
    if (rc == 0)
        rc = data_store_sums(&log->dir, file, entry, payload);
    if (rc == 0)
        rc = journal_append(&log->journal, entry, log->store->segment_entries);

    if (rc == 0)
        log_summary_set_dirty(&log->summary, file, true);
    else if (rc == -ENOSPC) /* Only to give the space back: nobody reads beyond the last entry. */
        log_dir_trim(&log->dir, extent.disk_file, extent.position);
    return rc;
}

int log_append(struct log *log, const struct batch *batch, const uint8_t *payload)
{
    if (log->state.failure)
        return log->state.failure;
    assert(log->state.appendable);
    struct log_summary_file *file = log_summary_file(&log->summary, batch->file);
    if (!continues(log, file, batch))
        return -EPROTO;

    struct entry entry = {.batch = *batch};
    entry.batch.time_ms = MAX(batch->time_ms, log->summary.at[VIEW_LEO].time_ms);
    int rc;
    if (batch->flags & BATCH_REMOVED) {
        rc = journal_append(&log->journal, &entry, log->store->segment_entries);
        if (rc == 0 && file && !file->removed)
            log_remove_file(log, file->id, true); /* The leader heard of it first. */
    } else {
        file = file ? file : log_summary_add_file(&log->summary, batch->file);
        rc = write_batch(log, file, &entry, payload);
    }
    if (rc < 0)
        return rc == -ENOSPC ? rc : log_fail(log, rc, "append");

    ring_user_add_batch(log, &entry, payload, !marks_changing(log));
    log_summary_apply(&log->summary, VIEW_LEO, &entry);
    log_publish(log);
    flush_scheduler_bound_tail(log);
    return 0;
}

void log_commit(struct log *log, uint64_t hw)
{
    hw = MIN(hw, log->state.leo);
    if (hw <= log->state.hw || log->state.failure)
        return;

    /* The bookmark comes first, so that a process crash never takes back a HW that was shown. */
    int rc = log_store_bookmark_at(log, hw);
    if (rc < 0) {
        log_fail(log, rc, "record the high watermark");
        return;
    }

    if (hw == log->state.leo)
        log_summary_commit_all(&log->summary);
    else
        rc = log_advance(log, VIEW_HW, hw);
    log_publish(log);
    if (rc < 0) {
        log_note_tail_damage(log);
        log_fail(log, rc, "read the journal");
    }
    flush_scheduler_bound_tail(log);
    merge_on_commit(log);
}

void log_set_shown_hw(struct log *log, uint64_t shown_hw)
{
    shown_hw = MAX(shown_hw, log->state.hw);
    if (shown_hw == log->state.shown_hw)
        return;
    log->state.shown_hw = shown_hw;
    int rc = log->state.failure ? 0 : log_store_bookmark(log);
    if (rc < 0)
        log_fail(log, rc, "record the high watermark");
}

uint64_t log_last_sequence(const struct log *log, producer_id producer)
{
    const struct log_summary_producer *known = log_summary_producer(&log->summary, producer);
    return known ? known->last[VIEW_LEO].sequence : 0;
}

void log_forget_producer(struct log *log, uint32_t client, producer_id producer)
{
    struct log_summary_producer *known = log_summary_producer(&log->summary, producer);
    if (known && known->client == client)
        log_summary_end_producer(&log->summary, known);
}

bool log_may_have_forgotten(const struct log *log, uint32_t client, int64_t since_ms)
{
    int64_t clock_error_ms = PRODUCER_EXPIRY_MS - PRODUCER_RETRY_MS;
    return since_ms < log_summary_forgotten_ms(&log->summary, client) + clock_error_ms;
}

struct log_file_state log_file_state(const struct log *log, uint64_t file)
{
    const struct log_summary_file *known = log_readable_file(log, file);
    if (!known)
        return (struct log_file_state){0};
    const struct file_end *committed = &known->end[VIEW_HW];
    return (struct log_file_state){committed->size, committed->time_ms,
                                   known->end[VIEW_LEO].size > committed->size};
}

struct log_file_end log_file_end(const struct log *log, uint64_t file)
{
    const struct log_summary_file *known = log_readable_file(log, file);
    struct file_end end = known ? known->end[VIEW_LEO] : (struct file_end){0};
    return (struct log_file_end){end.size, end.time_ms, end.offset};
}

uint64_t log_file_bytes(struct log *log)
{
    return log_summary_file_bytes(&log->summary);
}

uint64_t log_disk_bytes(struct log *log)
{
    uint64_t bytes = log_file_bytes(log);
    return bytes + bytes / BLOCK_BYTES * SUM_BYTES + log->journal.count * ENTRY_BYTES;
}

uint64_t log_uncommitted_bytes(const struct log *log)
{
    const struct batch_boundary *at = log->summary.at;
    return at[VIEW_LEO].bytes - MIN(at[VIEW_HW].bytes, at[VIEW_LEO].bytes);
}

void log_list_files(const struct log *log, struct buffer *ids)
{
    for (const struct log_summary_file *file = log->summary.files; file; file = file->hh.next) {
        if (!file->removed)
            buffer_append(ids, &file->id, sizeof file->id);
    }
}
