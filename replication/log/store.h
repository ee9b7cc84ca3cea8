/* The log store from inside: what all logs share, and the jobs that keep a log in memory. The other
 * files of this directory call it; its public functions are in log.h. */
#pragma once

#include "replication/log/data.h"
#include "replication/log/flush_queue.h"
#include "replication/log/journal.h"
#include "replication/log/log.h"

struct log_store {
    struct disk *disk;
    struct workers *workers;
    char *directory;
    char *lost_directory;
    uint32_t segment_entries;
    bool freed; /* log_store_free() was called. The memory goes with the last log. */

    struct log *logs; /* By id: the open ones, and closed ones that still have jobs. */
    struct ring *ring; /* NULL if there is none. */
    char *ring_path;
    struct flush_queue flush_queue;
    struct descriptors descriptors;
    struct journal_window journal_window;
    struct data_windows data_windows;
    struct buffer blocks; /* What log_read() returns. */
};

/* Returns an empty log that has touched no disk, or NULL if the id is in use. */
struct log *store_add_log(struct log_store *store, const char *name, uint32_t id);

/* A job keeps its log allocated. Its done() must end with store_end_job(), which tells the observer
 * and may free the log. */
void store_submit(struct log *log, struct job *job);
void store_end_job(struct log *log);

/* The same for a flush, which counts as one job. */
void store_submit_flush(struct log *log, struct flush_work *work);

/* Tells the observer of an open log that its state may have changed. */
void store_notify(struct log *log);

/* Frees a closed log, unless it has jobs. */
void store_collect(struct log *log);
