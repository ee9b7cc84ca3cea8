/* Decides when a log is synced and checkpointed in the background. Every request ends up here, by
 * log_flush() or log_checkpoint(), and nothing else calls flush_start().
 *
 * A log has one flush at a time. A request starts one at once if it can, and all requests that come
 * during a flush share the next. */
#pragma once

struct log;

/* log.c hears by these that a flush has ended, and starts the work that waited for it. */
struct flush_observer {
    /* The flush still counts as under way, so one that is asked for here is only queued. */
    void (*on_success)(struct log *log);

    /* Follows, also after a failure. The next flush may have started. */
    void (*on_end)(struct log *log);
};

void flush_scheduler_open(struct log *log, struct flush_observer observer);
void flush_scheduler_close(struct log *log);

/* Asks for a checkpoint if a start would have too much to replay. */
void flush_scheduler_bound_tail(struct log *log);
