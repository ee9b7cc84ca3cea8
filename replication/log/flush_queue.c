#include "replication/log/flush_queue.h"

#include <utlist.h>

#include "replication/base/disk.h"

static void start_waiting(struct flush_queue *queue);

static void add_waiting(struct flush_queue *queue, struct flush_work *work)
{
    DL_APPEND(queue->waiting, work);
    queue->waiting_count++;
    queue->waiting_op_count += work->op_count;
}

/* One flush */

static int sync_file(struct disk *disk, const char *path, const struct flush_op *op, bool sync)
{
    bool draft = op->kind != SYNC_FILE;
    int fd = disk->open(disk, path, draft ? DISK_CREATE : DISK_WRITE);
    if (fd < 0)
        return fd;

    int rc = draft ? disk->truncate(disk, fd, 0) : 0;
    if (rc == 0 && draft)
        rc = disk->write(disk, fd, op->content.data, op->content.size, 0);
    if (rc == 0 && sync)
        rc = disk->sync(disk, fd);
    disk->close(disk, fd);
    return rc;
}

static int remove_obsolete(struct disk *disk, const char *directory, const struct flush_op *op)
{
    const struct disk_file *files = (void *)op->content.data;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < op->content.size / sizeof *files; i++) {
        char *path = disk_file_path(directory, files[i]);
        rc = disk->remove(disk, path);
        rc = rc == -ENOENT ? 0 : rc;
        free(path);
    }
    return rc;
}

/* Deletes the obsolete files. The first sync makes the checkpoint that does without them durable.
 * As part of a flush, this ends before a truncated log is appendable, and so before an append can
 * use one of their names again. */
static int purge(struct disk *disk, const char *directory, const struct flush_op *op)
{
    int rc = disk->sync_directory(disk, directory);
    if (rc == 0)
        rc = remove_obsolete(disk, directory, op);
    return rc < 0 ? rc : disk->sync_directory(disk, directory);
}

static int run_op(struct disk *disk, const struct flush_work *work, const struct flush_op *op)
{
    switch (op->kind) {
    case SYNC_LOG_DIR:
        return disk->sync_directory(disk, work->path);
    case SYNC_PARENT:
        return disk->sync_directory(disk, work->parent);
    case REPLACE_FILE:
        return disk_replace(disk, work->path, disk_file_name(op->disk_file).text,
                            buffer_slice(&op->content));
    case PURGE:
        return purge(disk, work->path, op);
    default: {
        char *path = disk_file_path(work->path, op->disk_file);
        int rc = sync_file(disk, path, op, true);
        free(path);
        return rc;
    }
    }
}

static void run_job(struct job *job)
{
    const struct flush_job *own = CONTAINER_OF(job, struct flush_job, job);
    const struct flush_work *work = own->work;
    for (size_t i = own->first_op; i < work->op_count; i += work->job_count)
        work->ops[i].result = run_op(work->queue->disk, work, &work->ops[i]);
}

/* The queue may go with the last log, so done() comes last. */
static void end_job(struct job *job)
{
    struct flush_work *work = CONTAINER_OF(job, struct flush_job, job)->work;
    work->queue->job_count--;
    start_waiting(work->queue);
    if (++work->ended_count == work->job_count)
        work->done(work);
}

static void start_alone(struct flush_queue *queue, struct flush_work *work)
{
    work->job_count = MIN(work->op_count, FLUSH_JOBS_MAX);
    queue->job_count += work->job_count;
    for (size_t i = 0; i < work->job_count; i++) {
        work->jobs[i] =
            (struct flush_job){{.run = run_job, .done = end_job, .urgent = true}, work, i};
        queue->workers->submit(queue->workers, &work->jobs[i].job);
    }
}

/* A group. Each operation has a part before the sync, and some have one that must come after. */

static void run_before_sync(struct disk *disk, const char *directory, struct flush_op *op)
{
    op->result = 0;
    if (op->kind != WRITE_DRAFT && op->kind != REPLACE_FILE)
        return;
    char *path = memory_format("%s/%s%s", directory, disk_file_name(op->disk_file).text,
                               op->kind == REPLACE_FILE ? ".new" : "");
    op->result = sync_file(disk, path, op, false);
    free(path);
}

/* Returns whether it needs another sync. */
static bool run_after_sync(struct disk *disk, const char *directory, struct flush_op *op)
{
    if (op->kind == PURGE) {
        op->result = remove_obsolete(disk, directory, op);
    } else if (op->kind == REPLACE_FILE && op->result == 0) {
        char *path = disk_file_path(directory, op->disk_file);
        char *draft = memory_format("%s.new", path);
        op->result = disk->rename(disk, draft, path);
        free(draft);
        free(path);
    }
    return op->kind == PURGE || op->kind == REPLACE_FILE;
}

static void run_group(struct job *job)
{
    struct flush_queue *queue = CONTAINER_OF(job, struct flush_queue, group_job);
    struct disk *disk = queue->disk;
    for (const struct flush_work *work = queue->group; work; work = work->next) {
        for (size_t i = 0; i < work->op_count; i++)
            run_before_sync(disk, work->path, &work->ops[i]);
    }

    int rc = disk->sync_all(disk, queue->group_fd);
    bool again = false;
    for (const struct flush_work *work = queue->group; rc == 0 && work; work = work->next) {
        for (size_t i = 0; i < work->op_count; i++)
            again |= run_after_sync(disk, work->path, &work->ops[i]);
    }
    queue->group_result = again ? disk->sync_all(disk, queue->group_fd) : rc;
}

/* A failure is reported once, and may concern any file. From then on only a file's own sync can
 * vouch for it. */
static void end_group(struct job *job)
{
    struct flush_queue *queue = CONTAINER_OF(job, struct flush_queue, group_job);
    struct flush_work *group = queue->group, *work, *next;
    queue->group = NULL;
    if (queue->group_result < 0) {
        queue->group_fd = -1;
        DL_FOREACH_SAFE(group, work, next)
            add_waiting(queue, work);
        group = NULL;
    }
    start_waiting(queue);
    DL_FOREACH_SAFE(group, work, next)
        work->done(work);
}

/* Whether so many operations, of so many flushes, would take longer by themselves. */
static bool group_pays(const struct flush_queue *queue, size_t op_count, size_t flush_count)
{
    size_t in_a_row = op_count / MIN(flush_count * FLUSH_JOBS_MAX, queue->jobs_max);
    return queue->group_fd >= 0 && in_a_row > SYNCS_IN_A_ROW_MAX &&
           queue->disk->sync_all_pays(queue->disk, queue->group_fd, in_a_row);
}

static void start_group(struct flush_queue *queue)
{
    queue->group = queue->waiting;
    queue->waiting = NULL;
    queue->waiting_count = queue->waiting_op_count = 0;
    queue->group_job = (struct job){.run = run_group, .done = end_group, .urgent = true};
    queue->workers->submit(queue->workers, &queue->group_job);
}

/* A flush that is worth a group by itself waits for the next. */
static void start_waiting(struct flush_queue *queue)
{
    if (queue->waiting && !queue->group &&
        group_pays(queue, queue->waiting_op_count, queue->waiting_count))
        start_group(queue);
    while (queue->waiting && queue->job_count < queue->jobs_max) {
        struct flush_work *work = queue->waiting;
        if (group_pays(queue, work->op_count, 1)) {
            if (!queue->group)
                start_group(queue);
            return;
        }
        DL_DELETE(queue->waiting, work);
        queue->waiting_count--;
        queue->waiting_op_count -= work->op_count;
        start_alone(queue, work);
    }
}

void flush_queue_add(struct flush_queue *queue, struct flush_work *work)
{
    work->queue = queue;
    add_waiting(queue, work);

    /* Otherwise it waits for a job to end, by when all of a burst has come. */
    if (queue->job_count < queue->jobs_max)
        start_waiting(queue);
}
