#include "replication/log/flush_scheduler.h"

#include "replication/log/flush.h"
#include "replication/log/state.h"
#include "replication/log/store.h"

/* The longest tail that a start may have to replay. With the default segment of 1,048,576 entries,
 * that is 131,072 batches or 128 MiB. */
enum {
    TAIL_BYTES_MAX = 128 * MIB,
    TAILS_PER_SEGMENT = 8,
    TAIL_ENTRIES_MIN = 8,
};

struct flush_scheduler {
    struct flush_observer observer;
    bool queued; /* A flush was asked for during the one under way. */
};

void flush_scheduler_open(struct log *log, struct flush_observer observer)
{
    log->flush_scheduler = memory_zeroed(sizeof *log->flush_scheduler);
    log->flush_scheduler->observer = observer;
}

void flush_scheduler_close(struct log *log)
{
    free(log->flush_scheduler);
    log->flush_scheduler = NULL;
}

/* Whether `to` lies more than a `share`th of the longest tail beyond `from`. */
static bool far_beyond(const struct log *log, struct batch_boundary to, struct batch_boundary from,
                       uint64_t share)
{
    uint64_t entries = MAX(log->store->segment_entries / TAILS_PER_SEGMENT, TAIL_ENTRIES_MIN);
    return to.index >= from.index + entries / share ||
           to.bytes >= from.bytes + TAIL_BYTES_MAX / share;
}

/* The recovery point is HW if it can be, since a truncation below it has to block. It is LEO if the
 * uncommitted tail is long, or if HW has not passed the last recovery point, which must not fall.
 */
static void choose_checkpoint(struct log *log, struct flush_request *request)
{
    struct checkpoint_state *checkpoint = &log->checkpoint;
    const struct batch_boundary *at = log->summary.at;
    bool long_tail = far_beyond(log, at[VIEW_LEO], at[VIEW_HW], 2);
    enum view view =
        long_tail || at[VIEW_HW].offset < checkpoint->recovery_point ? VIEW_LEO : VIEW_HW;
    assert(at[view].offset >= checkpoint->recovery_point);

    checkpoint->wanted = false;
    checkpoint->attempted[VIEW_HW] = at[VIEW_HW];
    checkpoint->attempted[VIEW_LEO] = at[view];
    request->recovery_point = view;
    request->checkpoint = checkpoint->stale || at[VIEW_HW].offset != checkpoint->hw ||
                          at[view].offset != checkpoint->recovery_point;
}

static void on_flush_done(struct log *log, struct flush_result result)
{
    struct flush_scheduler *scheduler = log->flush_scheduler;
    assert(log->state.flushing);
    scheduler->queued |= result.renamed_checkpoint;
    if (result.succeeded)
        scheduler->observer.on_success(log);

    log->state.flushing = false;
    if (scheduler->queued)
        log_flush(log);
    scheduler->observer.on_end(log);
}

void log_flush(struct log *log)
{
    log->flush_scheduler->queued = log->state.flushing;
    if (log->state.flushing || log->state.failure)
        return;

    struct flush_request request = {.done = on_flush_done};
    if (log->checkpoint.wanted)
        choose_checkpoint(log, &request);
    log->state.flushing = flush_start(log, request);
    if (log->state.flushing)
        log_publish(log);
}

void log_checkpoint(struct log *log)
{
    log->checkpoint.wanted = true;
    log_flush(log);
}

void flush_scheduler_bound_tail(struct log *log)
{
    for (enum view view = 0; view < VIEW_COUNT; view++) {
        if (!log->checkpoint.wanted &&
            far_beyond(log, log->summary.at[view], log->checkpoint.attempted[view], 1))
            log_checkpoint(log);
    }
}
