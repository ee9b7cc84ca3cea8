/* A flush is a set of operations, which flush_queue.c runs. They need no order: the kernel may
 * write an entry before its data in any case, and recovery checks one against the other.
 *
 * What must come afterwards, such as renaming the checkpoint, the loop does when all jobs have
 * ended. So no job can undo a truncation that happens while it runs. */
#include "replication/log/flush.h"

#include <string.h>

#include "replication/log/epoch_file.h"
#include "replication/log/state.h"
#include "replication/log/store.h"

struct flush {
    struct flush_work work;
    struct log *log;
    void (*done)(struct log *log, struct flush_result result);
    uint64_t target; /* LEO when it began, or the lowest since. */
    bool resumes_appends;
    bool cut; /* The log was truncated meanwhile. */
    bool checkpoints;
    uint64_t checkpoint_hw;
    uint64_t recovery_point;
};

/* Whether a file that a job did not find was deleted by the log itself. */
static bool deleted(const struct log *log, const struct flush *flush, struct disk_file disk_file)
{
    if (disk_file.kind != DISK_FILE_DATA && disk_file.kind != DISK_FILE_SUMS)
        return disk_file.kind == DISK_FILE_SEGMENT && flush->cut;
    const struct log_summary_file *file = log_summary_file(&log->summary, disk_file.number);
    return !file || file->removed;
}

static void check_result(struct log *log, struct flush *flush, const struct flush_op *op)
{
    int rc = op->result;
    if (op->kind == PURGE)
        buffer_free(&log->unsynced.obsolete);
    if (rc == 0 || (rc == -ENOENT && op->kind == SYNC_FILE && deleted(log, flush, op->disk_file)))
        return;
    if (rc != -ENOSPC || (op->kind != WRITE_DRAFT && op->kind != REPLACE_FILE)) {
        log_fail(log, rc, "flush the log");
        return;
    }

    /* Recovery can do without either, and a full disk must not stop the log for good. */
    flush->checkpoints &= op->kind != WRITE_DRAFT;
    struct problem problem;
    problem_set(&problem, rc, "no space for %s/%s", log->dir.path,
                disk_file_name(op->disk_file).text);
    problem_remedy(&problem, "free some space on that disk");
    log_report(log, &problem);
}

/* Returns whether the draft became the checkpoint. */
static bool adopt_checkpoint(struct log *log, const struct flush *flush)
{
    assert(flush->checkpoint_hw <= flush->recovery_point);
    assert(flush->recovery_point <= log->state.flushed);
    int rc = log_dir_rename(&log->dir, disk_file_single(DISK_FILE_CHECKPOINT_DRAFT),
                            disk_file_single(DISK_FILE_CHECKPOINT));
    if (rc == 0) {
        log->checkpoint.hw = flush->checkpoint_hw;
        log->checkpoint.recovery_point = flush->recovery_point;
        log->checkpoint.stale = false;
    } else if (rc != -ENOSPC) {
        log_fail(log, rc, "replace the checkpoint");
    }
    return rc == 0;
}

static void finish(struct log *log, struct flush *flush)
{
    assert(log->flush == flush);
    for (size_t i = 0; i < flush->work.op_count; i++)
        check_result(log, flush, &flush->work.ops[i]);
    log->state.flush_count++;

    struct flush_result result = {.succeeded = !log->state.failure};
    if (result.succeeded) {
        assert(flush->target <= log->state.leo);
        log->state.flushed = MAX(log->state.flushed, flush->target);
        log->awaited.suspension &= !flush->resumes_appends;
        log->state.awaits_first_flush = false;
        result.renamed_checkpoint = flush->checkpoints && adopt_checkpoint(log, flush);
    }
    log->flush = NULL;
    flush->done(log, result);
}

static void end_work(struct flush_work *work)
{
    struct flush *flush = CONTAINER_OF(work, struct flush, work);
    struct log *log = flush->log;
    if (!log->closed)
        finish(log, flush);
    for (size_t i = 0; i < work->op_count; i++)
        buffer_free(&work->ops[i].content);
    free(work->ops);
    free(flush);
    store_end_job(log);
}

/* Returns the operation's content, which is valid until the next is added. */
static struct buffer *add_op(struct buffer *ops, enum flush_op_kind kind,
                             struct disk_file disk_file)
{
    struct flush_op *op = (void *)buffer_extend(ops, sizeof *op);
    *op = (struct flush_op){.kind = kind, .disk_file = disk_file};
    return &op->content;
}

static void plan_checkpoint(struct log *log, struct flush *flush, enum view recovery_point,
                            struct buffer *ops)
{
    flush->checkpoints = true;
    flush->checkpoint_hw = log->summary.at[VIEW_HW].offset;
    flush->recovery_point = log->summary.at[recovery_point].offset;
    struct disk_file draft = disk_file_single(DISK_FILE_CHECKPOINT_DRAFT);
    checkpoint_encode(log_contents(log), recovery_point, add_op(ops, WRITE_DRAFT, draft));
}

/* Block checksums wait for a checkpoint, because recovery computes those of the tail again. */
static void plan_sums(struct log *log, struct buffer *ops)
{
    log->unsynced.repaired_sums = false;
    for (struct log_summary_file *file = log->summary.files; file; file = file->hh.next) {
        if (file->sums_dirty && !file->has_tombstone)
            add_op(ops, SYNC_FILE, disk_file_of(DISK_FILE_SUMS, file->id));
        file->sums_dirty = false;
    }
}

static void plan_syncs(struct log *log, struct buffer *ops)
{
    while (log->summary.dirty) {
        struct log_summary_file *file = log->summary.dirty;
        if (!file->has_tombstone)
            add_op(ops, SYNC_FILE, disk_file_of(DISK_FILE_DATA, file->id));
        log_summary_set_dirty(&log->summary, file, false);
    }
    for (size_t i = 0; i < log->journal.segment_count; i++) {
        struct segment *segment = &log->journal.segments[i];
        if (segment->dirty)
            add_op(ops, SYNC_FILE, segment_file(segment));
        segment->dirty = false;
    }
    if (log->unsynced.epochs) {
        struct disk_file disk_file = disk_file_single(DISK_FILE_EPOCHS);
        epoch_file_encode(&log->epochs, add_op(ops, REPLACE_FILE, disk_file));
    }
    if (log->unsynced.bookmark)
        add_op(ops, SYNC_FILE, disk_file_single(DISK_FILE_BOOKMARK));
    if (log->dir.dirty)
        add_op(ops, SYNC_LOG_DIR, (struct disk_file){0});
    if (log->state.awaits_first_flush)
        add_op(ops, SYNC_PARENT, (struct disk_file){0});
    if (log->unsynced.obsolete.size && !log->checkpoint.stale)
        buffer_append(add_op(ops, PURGE, (struct disk_file){0}), log->unsynced.obsolete.data,
                      log->unsynced.obsolete.size);
    log->unsynced.epochs = false;
    log->unsynced.bookmark = false;
    log->dir.dirty = false;
}

bool flush_start(struct log *log, struct flush_request request)
{
    assert(!log->flush && !log->state.failure);
    struct flush plan = {
        .log = log, .done = request.done, .target = log->state.leo, .resumes_appends = true};
    struct buffer ops = {0};
    plan_syncs(log, &ops);
    if (request.checkpoint)
        plan_checkpoint(log, &plan, request.recovery_point, &ops);
    if (request.checkpoint || log->unsynced.repaired_sums)
        plan_sums(log, &ops);
    if (ops.size == 0) {
        assert(!log->awaited.suspension && log->state.flushed == log->state.leo);
        return false;
    }

    plan.work = (struct flush_work){.path = log->dir.path,
                                    .parent = log->store->directory,
                                    .ops = (void *)ops.data,
                                    .op_count = ops.size / sizeof(struct flush_op),
                                    .done = end_work};
    log->flush = memory_copy(&plan, sizeof plan);
    store_submit_flush(log, &log->flush->work);
    return true;
}

void flush_suspend_appends(struct log *log)
{
    log->awaited.suspension = true;
    log_publish(log);
    if (log->flush)
        log->flush->resumes_appends = false;
}

void flush_note_cut(struct log *log)
{
    for (enum view view = 0; view < VIEW_COUNT; view++) {
        if (log->checkpoint.attempted[view].offset > log->checkpoint.recovery_point)
            log->checkpoint.attempted[view] = (struct batch_boundary){0};
    }
    struct flush *flush = log->flush;
    if (flush) {
        flush->target = MIN(flush->target, log->state.leo);
        flush->cut = true;
        log->checkpoint.wanted |= flush->checkpoints;
        flush->checkpoints = false;
    }
}

void flush_drop_checkpoint(struct log *log)
{
    if (log->flush)
        log->flush->checkpoints = false;
}

void flush_add_obsolete(struct log *log, struct disk_file disk_file)
{
    log_dir_release_file(&log->dir, disk_file);
    buffer_append(&log->unsynced.obsolete, &disk_file, sizeof disk_file);
}

int flush_store_checkpoint(struct log *log)
{
    /* The names of rewritten segments must be durable first. */
    int rc = log->checkpoint.stale ? log_dir_sync(&log->dir) : 0;
    if (rc < 0)
        return rc;

    struct buffer content = {0};
    checkpoint_encode(log_contents(log), VIEW_HW, &content);
    rc = disk_replace(log->store->disk, log->dir.path,
                      disk_file_name(disk_file_single(DISK_FILE_CHECKPOINT)).text,
                      buffer_slice(&content));
    buffer_free(&content);
    if (rc == 0) {
        log->checkpoint.hw = log->checkpoint.recovery_point = log->state.hw;
        log->checkpoint.stale = false;
        log->checkpoint.attempted[VIEW_HW] = log->checkpoint.attempted[VIEW_LEO] =
            log->summary.at[VIEW_HW];
    }
    return rc;
}

/* The list stays, for the next flush to make the deletions durable. */
int flush_purge_obsolete(struct log *log)
{
    const struct disk_file *files = (void *)log->unsynced.obsolete.data;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < log->unsynced.obsolete.size / sizeof *files; i++)
        rc = log_dir_remove(&log->dir, files[i]);
    return rc;
}
