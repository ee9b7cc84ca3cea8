/* Flushing and checkpointing, in the background.
 *
 * A flush is a set of chores with no order among them, shared out to parallel jobs. None is needed:
 * the kernel may write an entry before its data in any case, and recovery checks one against the
 * other. What must come afterwards, such as a checkpoint taking its name, the loop does when all
 * have ended. So no job can undo a truncation that happens while it runs. */
#include <string.h>

#include "replication/log/epoch_file.h"
#include "replication/log/internal.h"

enum {
    FLUSH_JOBS_MAX = 4,

    /* What a start may have to replay. */
    TAIL_BYTES_MAX = 128 * MIB,
    TAILS_PER_SEGMENT = 8,
    TAIL_ENTRIES_MIN = 8,
};

enum flush_op_kind { SYNC_PART, SYNC_LOG_DIR, SYNC_PARENT, WRITE_DRAFT, REPLACE_PART, PURGE };

struct flush_op {
    enum flush_op_kind kind;
    struct part part;
    struct buffer content;
    int result;
};

/* A job reads the first group of fields, and writes the results of its own chores. */
struct flush {
    struct disk *disk;
    const char *path; /* Both outlive the log's jobs. */
    const char *parent;
    struct flush_op *flush_ops;
    size_t flush_op_count;
    size_t job_count;

    struct log *log;
    size_t ended_count;
    uint64_t target;
    bool settles;
    bool settles_strict;
    bool cut; /* The log was truncated meanwhile. */
    bool checkpoints;
    uint64_t checkpoint_hw;
    uint64_t checkpoint_reach;

    struct flush_job {
        struct job job;
        struct flush *flush;
        size_t first_flush_op;
    } jobs[FLUSH_JOBS_MAX];
};

static int sync_part(const struct flush *flush, const struct flush_op *flush_op)
{
    struct disk *disk = flush->disk;
    bool draft = flush_op->kind == WRITE_DRAFT;
    char *path = part_path(flush->path, flush_op->part);
    int fd = disk->open(disk, path, draft ? DISK_CREATE : DISK_WRITE);
    free(path);
    if (fd < 0)
        return fd;

    int rc = draft ? disk->truncate(disk, fd, 0) : 0;
    if (rc == 0 && draft)
        rc = disk->write(disk, fd, flush_op->content.data, flush_op->content.size, 0);
    if (rc == 0)
        rc = disk->sync(disk, fd);
    disk->close(disk, fd);
    return rc;
}

/* The first sync is for the checkpoint that does without these parts. Being a chore, this ends
 * before a truncated log settles, and so before an append can use one of their names again. */
static int purge(const struct flush *flush, const struct flush_op *flush_op)
{
    struct disk *disk = flush->disk;
    const struct part *parts = (void *)flush_op->content.data;
    int rc = disk->sync_directory(disk, flush->path);
    for (size_t i = 0; rc == 0 && i < flush_op->content.size / sizeof *parts; i++) {
        char *path = part_path(flush->path, parts[i]);
        rc = disk->remove(disk, path);
        rc = rc == -ENOENT ? 0 : rc;
        free(path);
    }
    return rc < 0 ? rc : disk->sync_directory(disk, flush->path);
}

static int run_flush_op(const struct flush *flush, const struct flush_op *flush_op)
{
    switch (flush_op->kind) {
    case SYNC_LOG_DIR:
        return flush->disk->sync_directory(flush->disk, flush->path);
    case SYNC_PARENT:
        return flush->disk->sync_directory(flush->disk, flush->parent);
    case REPLACE_PART:
        return disk_replace(flush->disk, flush->path, part_name(flush_op->part).text,
                            buffer_slice(&flush_op->content));
    case PURGE:
        return purge(flush, flush_op);
    default:
        return sync_part(flush, flush_op);
    }
}

static void run_job(struct job *job)
{
    const struct flush_job *own = CONTAINER_OF(job, struct flush_job, job);
    const struct flush *flush = own->flush;
    for (size_t i = own->first_flush_op; i < flush->flush_op_count; i += flush->job_count)
        flush->flush_ops[i].result = run_flush_op(flush, &flush->flush_ops[i]);
}

/* Whether a part that a chore missed was deleted by the log itself. */
static bool deleted(const struct log *log, const struct flush *flush, struct part part)
{
    if (part.kind != PART_DATA && part.kind != PART_SUMS)
        return part.kind == PART_SEGMENT && flush->cut;
    const struct log_summary_file *file = log_summary_file(&log->summary, part.number);
    return !file || file->removed;
}

static void judge_flush_op(struct log *log, struct flush *flush, const struct flush_op *flush_op)
{
    int rc = flush_op->result;
    if (flush_op->kind == PURGE)
        buffer_free(&log->merge.obsolete);
    if (rc == 0 ||
        (rc == -ENOENT && flush_op->kind == SYNC_PART && deleted(log, flush, flush_op->part)))
        return;
    if (rc != -ENOSPC || (flush_op->kind != WRITE_DRAFT && flush_op->kind != REPLACE_PART)) {
        log_fail(log, rc, "flush the log");
        return;
    }

    /* Recovery can do without either, and a full disk must not stop the log for good. */
    flush->checkpoints &= flush_op->kind != WRITE_DRAFT;
    struct problem problem;
    problem_set(&problem, rc, "no space for %s/%s", flush->path, part_name(flush_op->part).text);
    problem_remedy(&problem, "free some space on that disk");
    log_report(log, &problem);
}

static void adopt_checkpoint(struct log *log, const struct flush *flush)
{
    int rc =
        log_dir_rename(&log->dir, part_single(PART_CHECKPOINT_DRAFT), part_single(PART_CHECKPOINT));
    if (rc == 0) {
        log->checkpoint_hw = flush->checkpoint_hw;
        log->checkpoint_reach = flush->checkpoint_reach;
        log->checkpoint_stale = false;
        log->flush_wanted = true;
    } else if (rc != -ENOSPC) {
        log_fail(log, rc, "replace the checkpoint");
    }
}

static void conclude(struct log *log, struct flush *flush)
{
    for (size_t i = 0; i < flush->flush_op_count; i++)
        judge_flush_op(log, flush, &flush->flush_ops[i]);
    log->state.flush_count++;
    if (!log->state.failure) {
        log->state.flushed = MAX(log->state.flushed, flush->target);
        log->state.settled |= flush->settles;
        log->state.inherited = false;
        if (flush->checkpoints)
            adopt_checkpoint(log, flush);
        if (flush->settles_strict)
            marks_settle_strict(log);
        removal_start(log);
    }

    log->flush = NULL;
    if (log->flush_wanted)
        log_flush(log);
    merge_step(log);
    if (!log->flush && log->state.flushed == log->state.leo)
        log_dir_release(&log->dir); /* It may be idle now. */
    log_publish(log);
}

static void end_job(struct job *job)
{
    struct flush *flush = CONTAINER_OF(job, struct flush_job, job)->flush;
    struct log *log = flush->log;
    if (++flush->ended_count < flush->job_count) {
        log->job_count--;
        return;
    }

    if (!log->closed)
        conclude(log, flush);
    for (size_t i = 0; i < flush->flush_op_count; i++)
        buffer_free(&flush->flush_ops[i].content);
    free(flush->flush_ops);
    free(flush);
    store_end_job(log);
}

/* Returns the chore's content, which is valid until the next is added. */
static struct buffer *add_flush_op(struct buffer *flush_ops, enum flush_op_kind kind,
                                   struct part part)
{
    struct flush_op *flush_op = (void *)buffer_extend(flush_ops, sizeof *flush_op);
    *flush_op = (struct flush_op){.kind = kind, .part = part};
    return &flush_op->content;
}

/* Whether `to` lies more than a `share`th of the longest tail beyond `from`. */
static bool far_beyond(const struct log *log, struct point to, struct point from, uint64_t share)
{
    uint64_t entries = MAX(log->store->segment_entries / TAILS_PER_SEGMENT, TAIL_ENTRIES_MIN);
    return to.index >= from.index + entries / share ||
           to.bytes >= from.bytes + TAIL_BYTES_MAX / share;
}

static void plan_checkpoint(struct log *log, struct flush *flush, struct buffer *flush_ops)
{
    const struct point *at = log->summary.at;
    bool long_tail = far_beyond(log, at[VIEW_LEO], at[VIEW_HW], 2);
    enum view reach = long_tail || at[VIEW_HW].offset < log->checkpoint_reach ? VIEW_LEO : VIEW_HW;
    log->attempted[VIEW_HW] = at[VIEW_HW];
    log->attempted[VIEW_LEO] = at[reach];
    if (at[VIEW_HW].offset == log->checkpoint_hw && at[reach].offset == log->checkpoint_reach &&
        !log->checkpoint_stale)
        return;

    flush->checkpoints = true;
    flush->checkpoint_hw = at[VIEW_HW].offset;
    flush->checkpoint_reach = at[reach].offset;
    struct part draft = part_single(PART_CHECKPOINT_DRAFT);
    checkpoint_encode(log_parts(log), reach, add_flush_op(flush_ops, WRITE_DRAFT, draft));
}

/* Block checksums wait for a checkpoint, because recovery computes those of the tail again. */
static void plan_sums(struct log *log, struct buffer *flush_ops)
{
    log->sums_repaired = false;
    for (struct log_summary_file *file = log->summary.files; file; file = file->hh.next) {
        if (file->sums_dirty && !file->buried)
            add_flush_op(flush_ops, SYNC_PART, part_of(PART_SUMS, file->id));
        file->sums_dirty = false;
    }
}

static void plan_syncs(struct log *log, struct buffer *flush_ops)
{
    while (log->summary.dirty) {
        struct log_summary_file *file = log->summary.dirty;
        if (!file->buried)
            add_flush_op(flush_ops, SYNC_PART, part_of(PART_DATA, file->id));
        log_summary_set_dirty(&log->summary, file, false);
    }
    for (size_t i = 0; i < log->journal.segment_count; i++) {
        struct segment *segment = &log->journal.segments[i];
        if (segment->dirty)
            add_flush_op(flush_ops, SYNC_PART, segment_part(segment));
        segment->dirty = false;
    }
    if (log->epochs_dirty) {
        struct part part = part_single(PART_EPOCHS);
        epoch_file_encode(&log->epochs, add_flush_op(flush_ops, REPLACE_PART, part));
    }
    if (log->bookmark_dirty)
        add_flush_op(flush_ops, SYNC_PART, part_single(PART_BOOKMARK));
    if (log->dir.dirty)
        add_flush_op(flush_ops, SYNC_LOG_DIR, (struct part){0});
    if (log->state.inherited)
        add_flush_op(flush_ops, SYNC_PARENT, (struct part){0});
    if (log->merge.obsolete.size && !log->checkpoint_stale)
        buffer_append(add_flush_op(flush_ops, PURGE, (struct part){0}), log->merge.obsolete.data,
                      log->merge.obsolete.size);
    log->epochs_dirty = false;
    log->bookmark_dirty = false;
    log->dir.dirty = false;
}

void log_flush(struct log *log)
{
    log->flush_wanted = log->flush;
    if (log->flush || log->state.failure)
        return;

    struct flush plan = {.disk = log->store->disk,
                         .path = log->dir.path,
                         .parent = log->store->directory,
                         .log = log,
                         .target = log->state.leo,
                         .settles = true,
                         .settles_strict = true};
    struct buffer flush_ops = {0};
    plan_syncs(log, &flush_ops);
    if (log->checkpoint_wanted)
        plan_checkpoint(log, &plan, &flush_ops);
    if (plan.checkpoints || log->sums_repaired)
        plan_sums(log, &flush_ops);
    log->checkpoint_wanted = false;
    if (flush_ops.size == 0) {
        assert(log->state.settled && log->state.flushed == log->state.leo);
        return;
    }

    plan.flush_ops = (void *)flush_ops.data;
    plan.flush_op_count = flush_ops.size / sizeof *plan.flush_ops;
    plan.job_count = MIN(plan.flush_op_count, FLUSH_JOBS_MAX);
    struct flush *flush = log->flush = memory_copy(&plan, sizeof plan);
    for (size_t i = 0; i < plan.job_count; i++) {
        flush->jobs[i] = (struct flush_job){{.run = run_job, .done = end_job}, flush, i};
        store_submit(log, &flush->jobs[i].job);
    }
    log_publish(log);
}

void log_checkpoint(struct log *log)
{
    log->checkpoint_wanted = true;
    log_flush(log);
}

void flush_unsettle(struct log *log)
{
    log->state.settled = false;
    if (log->flush)
        log->flush->settles = false;
    log_flush(log);
}

void flush_note_cut(struct log *log)
{
    for (enum view view = 0; view < VIEW_COUNT; view++) {
        if (log->attempted[view].offset > log->checkpoint_reach)
            log->attempted[view] = (struct point){0};
    }
    struct flush *flush = log->flush;
    if (flush) {
        flush->target = MIN(flush->target, log->state.leo);
        flush->cut = true;
        log->checkpoint_wanted |= flush->checkpoints;
        flush->checkpoints = false;
    }
}

void flush_note_strict(struct log *log)
{
    if (log->flush)
        log->flush->settles_strict = false;
}

void flush_bound_tail(struct log *log)
{
    for (enum view view = 0; view < VIEW_COUNT; view++) {
        if (!log->checkpoint_wanted &&
            far_beyond(log, log->summary.at[view], log->attempted[view], 1))
            log_checkpoint(log);
    }
}

void flush_note_rewrite(struct log *log)
{
    if (log->flush)
        log->flush->checkpoints = false;
    log_checkpoint(log);
}

int flush_store_checkpoint(struct log *log)
{
    /* The names of rewritten segments must be durable first. */
    int rc = log->checkpoint_stale ? log_dir_sync(&log->dir) : 0;
    if (rc < 0)
        return rc;

    struct buffer content = {0};
    checkpoint_encode(log_parts(log), VIEW_HW, &content);
    rc = disk_replace(log->store->disk, log->dir.path, part_name(part_single(PART_CHECKPOINT)).text,
                      buffer_slice(&content));
    buffer_free(&content);
    if (rc == 0) {
        log->checkpoint_hw = log->checkpoint_reach = log->state.hw;
        log->checkpoint_stale = false;
        log->attempted[VIEW_HW] = log->attempted[VIEW_LEO] = log->summary.at[VIEW_HW];
    }
    return rc;
}
