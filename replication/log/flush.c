/* A flush is a set of operations, shared out to parallel jobs. They need no order: the kernel may
 * write an entry before its data in any case, and recovery checks one against the other.
 *
 * What must come afterwards, such as renaming the checkpoint, the loop does when all jobs have
 * ended. So no job can undo a truncation that happens while it runs. */
#include "replication/log/flush.h"

#include <string.h>

#include "replication/log/epoch_file.h"
#include "replication/log/state.h"
#include "replication/log/store.h"

enum { FLUSH_JOBS_MAX = 4 };

enum flush_op_kind { SYNC_FILE, SYNC_LOG_DIR, SYNC_PARENT, WRITE_DRAFT, REPLACE_FILE, PURGE };

struct flush_op {
    enum flush_op_kind kind;
    struct disk_file disk_file;
    struct buffer content;
    int result;
};

/* A job reads the first group of fields, and writes the results of its own operations. */
struct flush {
    struct disk *disk;
    const char *path; /* Both outlive the log's jobs. */
    const char *parent;
    struct flush_op *ops;
    size_t op_count;
    size_t job_count;

    struct log *log;
    void (*done)(struct log *log, struct flush_result result);
    size_t ended_count;
    uint64_t target; /* LEO when it began, or the lowest since. */
    bool resumes_appends;
    bool cut; /* The log was truncated meanwhile. */
    bool checkpoints;
    uint64_t checkpoint_hw;
    uint64_t recovery_point;

    struct flush_job {
        struct job job;
        struct flush *flush;
        size_t first_op;
    } jobs[FLUSH_JOBS_MAX];
};

static int sync_file(const struct flush *flush, const struct flush_op *op)
{
    struct disk *disk = flush->disk;
    bool draft = op->kind == WRITE_DRAFT;
    char *path = disk_file_path(flush->path, op->disk_file);
    int fd = disk->open(disk, path, draft ? DISK_CREATE : DISK_WRITE);
    free(path);
    if (fd < 0)
        return fd;

    int rc = draft ? disk->truncate(disk, fd, 0) : 0;
    if (rc == 0 && draft)
        rc = disk->write(disk, fd, op->content.data, op->content.size, 0);
    if (rc == 0)
        rc = disk->sync(disk, fd);
    disk->close(disk, fd);
    return rc;
}

/* Deletes the obsolete files. The first sync makes the checkpoint that does without them durable.
 * As part of a flush, this ends before a truncated log is appendable, and so before an append can
 * use one of their names again. */
static int purge(const struct flush *flush, const struct flush_op *op)
{
    struct disk *disk = flush->disk;
    const struct disk_file *files = (void *)op->content.data;
    int rc = disk->sync_directory(disk, flush->path);
    for (size_t i = 0; rc == 0 && i < op->content.size / sizeof *files; i++) {
        char *path = disk_file_path(flush->path, files[i]);
        rc = disk->remove(disk, path);
        rc = rc == -ENOENT ? 0 : rc;
        free(path);
    }
    return rc < 0 ? rc : disk->sync_directory(disk, flush->path);
}

static int run_op(const struct flush *flush, const struct flush_op *op)
{
    switch (op->kind) {
    case SYNC_LOG_DIR:
        return flush->disk->sync_directory(flush->disk, flush->path);
    case SYNC_PARENT:
        return flush->disk->sync_directory(flush->disk, flush->parent);
    case REPLACE_FILE:
        return disk_replace(flush->disk, flush->path, disk_file_name(op->disk_file).text,
                            buffer_slice(&op->content));
    case PURGE:
        return purge(flush, op);
    default:
        return sync_file(flush, op);
    }
}

static void run_job(struct job *job)
{
    const struct flush_job *own = CONTAINER_OF(job, struct flush_job, job);
    const struct flush *flush = own->flush;
    for (size_t i = own->first_op; i < flush->op_count; i += flush->job_count)
        flush->ops[i].result = run_op(flush, &flush->ops[i]);
}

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
    problem_set(&problem, rc, "no space for %s/%s", flush->path,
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
    for (size_t i = 0; i < flush->op_count; i++)
        check_result(log, flush, &flush->ops[i]);
    log->state.flush_count++;

    struct flush_result result = {.succeeded = !log->state.failure};
    if (result.succeeded) {
        assert(flush->target <= log->state.leo);
        log->state.flushed = MAX(log->state.flushed, flush->target);
        log->state.appendable |= flush->resumes_appends;
        log->state.awaits_first_flush = false;
        result.renamed_checkpoint = flush->checkpoints && adopt_checkpoint(log, flush);
    }
    log->flush = NULL;
    flush->done(log, result);
}

static void end_job(struct job *job)
{
    struct flush *flush = CONTAINER_OF(job, struct flush_job, job)->flush;
    struct log *log = flush->log;
    if (++flush->ended_count < flush->job_count) {
        store_end_job_quietly(log);
        return;
    }

    if (!log->closed)
        finish(log, flush);
    for (size_t i = 0; i < flush->op_count; i++)
        buffer_free(&flush->ops[i].content);
    free(flush->ops);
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
    struct flush plan = {.disk = log->store->disk,
                         .path = log->dir.path,
                         .parent = log->store->directory,
                         .log = log,
                         .done = request.done,
                         .target = log->state.leo,
                         .resumes_appends = true};
    struct buffer ops = {0};
    plan_syncs(log, &ops);
    if (request.checkpoint)
        plan_checkpoint(log, &plan, request.recovery_point, &ops);
    if (request.checkpoint || log->unsynced.repaired_sums)
        plan_sums(log, &ops);
    if (ops.size == 0) {
        assert(log->state.appendable && log->state.flushed == log->state.leo);
        return false;
    }

    plan.ops = (void *)ops.data;
    plan.op_count = ops.size / sizeof *plan.ops;
    plan.job_count = MIN(plan.op_count, FLUSH_JOBS_MAX);
    struct flush *flush = log->flush = memory_copy(&plan, sizeof plan);
    for (size_t i = 0; i < plan.job_count; i++) {
        flush->jobs[i] = (struct flush_job){{.run = run_job, .done = end_job}, flush, i};
        store_submit(log, &flush->jobs[i].job);
    }
    return true;
}

void flush_suspend_appends(struct log *log)
{
    log->state.appendable = false;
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
