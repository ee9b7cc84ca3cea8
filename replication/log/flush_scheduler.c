#include "replication/log/flush_scheduler.h"

#include "replication/log/flush.h"
#include "replication/log/ring_user.h"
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

/* The recovery point is HW if it can be, since a truncation below it has to wait. It is LEO if the
 * uncommitted tail is long, or if HW has not passed the last recovery point, which falls only for a
 * cut. */
static void choose_checkpoint(struct log *log, struct flush_request *request)
{
    struct checkpoint_state *checkpoint = &log->checkpoint;
    const struct batch_boundary *at = log->summary.at;
    bool long_tail = far_beyond(log, at[VIEW_LEO], at[VIEW_HW], 2);
    bool at_leo = long_tail || at[VIEW_HW].offset < checkpoint->recovery_point;
    enum view view = at_leo && !checkpoint->lowering ? VIEW_LEO : VIEW_HW;
    assert(checkpoint->lowering || at[view].offset >= checkpoint->recovery_point);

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
    assert(log->awaited.files);
    scheduler->queued |= result.renamed_checkpoint;
    if (result.succeeded) {
        ring_user_on_flush_success(log);
        scheduler->observer.on_success(log);
    }

    log->awaited.files = false;
    if (scheduler->queued)
        flush_scheduler_flush_files(log);
    log_publish(log);
    scheduler->observer.on_end(log);
}

void flush_scheduler_flush_files(struct log *log)
{
    log->flush_scheduler->queued = log->awaited.files;
    log->state.flush_target = log->state.leo;
    if (log->awaited.files || log->state.failure)
        return;

    struct flush_request request = {.done = on_flush_done};
    if (log->checkpoint.wanted)
        choose_checkpoint(log, &request);
    ring_user_on_flush_start(log);
    log->awaited.files = flush_start(log, request);
    if (!log->awaited.files)
        ring_user_on_flush_success(log);
    log_publish(log);
}

void log_flush(struct log *log)
{
    log->state.flush_target = log->state.leo;
    if (!log->state.failure && !ring_user_flush(log))
        flush_scheduler_flush_files(log);
    log_publish(log);
}

/* A cut must be durable in the files too, or a power cut could leave old entries after new ones. */
void flush_scheduler_store_end(struct log *log, bool cut)
{
    log->unsynced.epochs = true;
    log->unsynced.bookmark = true;
    if (log->state.failure || !ring_user_add_end(log) || cut) {
        flush_suspend_appends(log);
        flush_scheduler_flush_files(log);
    }
    log_flush(log);
}

void log_checkpoint(struct log *log)
{
    log->checkpoint.wanted = true;
    flush_scheduler_flush_files(log);
}

/* If no checkpoint can be written, log_truncate() is left to try by itself. */
bool log_prepare_cut(struct log *log, uint64_t offset)
{
    if (log->state.failure || offset < log->state.hw)
        return true;
    if (offset < log->checkpoint.recovery_point && !log->checkpoint.lowering) {
        log->checkpoint.lowering = true;
        log_checkpoint(log);
    }
    return !(log->checkpoint.lowering && log->awaited.files);
}

void flush_scheduler_bound_tail(struct log *log)
{
    log->checkpoint.lowering &= log->awaited.files;
    for (enum view view = 0; view < VIEW_COUNT; view++) {
        if (!log->checkpoint.wanted &&
            far_beyond(log, log->summary.at[view], log->checkpoint.attempted[view], 1))
            log_checkpoint(log);
    }
}
