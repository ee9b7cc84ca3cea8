/* Runs the operations of flushes on workers, for flush.c. All logs of a store share the queue.
 *
 * A few flushes run at a time, so that the write-ahead ring still finds a worker. When many syncs
 * wait, one of the whole file system serves them all, if the disk expects that to be sooner. */
#pragma once

#include "replication/base/workers.h"
#include "replication/log/disk_file.h"

enum {
    FLUSH_JOBS_MAX = 4,
    SYNCS_IN_A_ROW_MAX = 4, /* Up to so many are never traded for a sync of the file system. */
};

enum flush_op_kind { SYNC_FILE, SYNC_LOG_DIR, SYNC_PARENT, WRITE_DRAFT, REPLACE_FILE, PURGE };

struct flush_op {
    enum flush_op_kind kind;
    struct disk_file disk_file;
    struct buffer content;
    int result;
};

/* The operations of one flush. They need no order. */
struct flush_work {
    const char *path; /* The log's directory, and its parent. Both outlive the work. */
    const char *parent;
    struct flush_op *ops;
    size_t op_count;
    void (*done)(struct flush_work *work); /* Never from within flush_queue_add(). */

    /* Private. */
    struct flush_queue *queue;
    size_t job_count, ended_count;
    struct flush_job {
        struct job job;
        struct flush_work *work;
        size_t first_op;
    } jobs[FLUSH_JOBS_MAX];
    struct flush_work *prev, *next;
};

struct flush_queue {
    struct disk *disk;
    struct workers *workers;
    uint32_t jobs_max;
    int group_fd; /* For sync_all(), or negative if flushes may not share one. */

    /* Private. */
    struct flush_work *waiting;
    size_t waiting_count, waiting_op_count;
    size_t job_count;
    struct job group_job;
    struct flush_work *group; /* Those that share the sync under way. */
    int group_result;
};

void flush_queue_add(struct flush_queue *queue, struct flush_work *work);
