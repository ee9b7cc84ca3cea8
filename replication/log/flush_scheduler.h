/* Decides how a log is made durable, and when it is checkpointed. Every request ends up here, and
 * nothing else calls flush_start().
 *
 * log_flush() takes the write-ahead ring if that has all that is unflushed, and otherwise the log's
 * own files. The two may be under way together. A log has one flush of its files at a time, and all
 * requests that come during it share the next. */
#pragma once

#include "replication/base/base.h"

struct log;

/* log.c hears by these that a flush of the files has ended, and starts the work that waited for it.
 */
struct flush_observer {
    /* The flush still counts as under way, so one that is asked for here is only queued. */
    void (*on_success)(struct log *log);

    /* Follows, also after a failure. The next flush may have started. */
    void (*on_end)(struct log *log);
};

void flush_scheduler_open(struct log *log, struct flush_observer observer);
void flush_scheduler_close(struct log *log);

/* Flushes the files, whatever the ring holds. */
void flush_scheduler_flush_files(struct log *log);

/* The latest epoch has changed, or with `cut` entries have gone. Appends wait until that is
 * durable. */
void flush_scheduler_store_end(struct log *log, bool cut);

/* Asks for a checkpoint if a start would have too much to replay. */
void flush_scheduler_bound_tail(struct log *log);
