#include "replication/log/state.h"

#include <string.h>

#include "replication/log/bookmark.h"
#include "replication/log/store.h"

void log_publish(struct log *log)
{
    struct log_state *state = &log->state;
    state->leo = log->summary.at[VIEW_LEO].offset;
    state->hw = log->summary.at[VIEW_HW].offset;
    assert(state->hw <= state->leo);
    state->shown_hw = MAX(state->shown_hw, state->hw);
    state->flushed = MIN(state->flushed, state->leo);
    state->flush_target = MAX(MIN(state->flush_target, state->leo), state->flushed);

    const struct awaited *awaited = &log->awaited;
    state->appendable = !awaited->suspension && !awaited->ring_end;
    state->flushing = awaited->files || (!state->failure && (awaited->ring || awaited->ring_end));
    state->checkpointed = !state->failure && !state->flushing && state->flushed == state->leo &&
                          !log->summary.dirty && !log->unsynced.bookmark &&
                          log->checkpoint.hw == state->hw && !log->checkpoint.stale;
}

void log_report(struct log *log, const struct problem *problem)
{
    if (log->observer.on_problem)
        log->observer.on_problem(log->observer.context, problem);
}

int log_fail(struct log *log, int rc, const char *action)
{
    assert(rc < 0);
    if (log->state.failure)
        return log->state.failure;
    log->state.failure = rc;
    log_publish(log);

    struct problem problem;
    problem_set(&problem, rc, "cannot %s in %s: %s", action, log->dir.path,
                rc == -EBADMSG ? "it is damaged" : strerror(-rc));
    problem_remedy(&problem, rc == -ENOSPC ? "free some space on that disk" : "check that disk");
    log_report(log, &problem);
    return rc;
}

void log_drop_read_ahead(struct log *log)
{
    journal_drop_read_ahead(&log->journal);
    data_drop_read_ahead(&log->store->data_windows, &log->dir);
}

struct epoch_entry log_latest(const struct log *log)
{
    const struct epoch_cache *epochs = &log->epochs;
    return epochs->count ? epochs->entries[epochs->count - 1] : (struct epoch_entry){-1, -1};
}

int log_store_bookmark_at(struct log *log, uint64_t hw)
{
    struct bookmark bookmark = {
        .hw = hw,
        .shown_hw = MAX(log->state.shown_hw, hw),
        .latest = log_latest(log),
        .tail_damaged = log->tail_damaged,
    };
    return bookmark_store(&log->dir, bookmark);
}

int log_store_bookmark(struct log *log)
{
    return log_store_bookmark_at(log, log->state.hw);
}

void log_note_tail_damage(struct log *log)
{
    /* If this write fails, the damage is met again after the next start, and noted again. */
    if (!log->tail_damaged) {
        log->tail_damaged = true;
        if (!log->state.failure)
            log_store_bookmark(log);
    }
}

int log_advance(struct log *log, enum view view, uint64_t offset)
{
    const struct batch_boundary *at = &log->summary.at[view];
    while (at->offset < offset) {
        struct journal_place place = {at->offset, at->index};
        struct entry entry;
        int rc = journal_read(&log->journal, place, &entry, NULL);
        if (rc < 0)
            return rc;
        if (batch_end(&entry.batch) > offset)
            break;
        log_summary_apply(&log->summary, view, &entry);
    }
    return 0;
}

struct log_summary_file *log_readable_file(const struct log *log, uint64_t id)
{
    struct log_summary_file *file = log_summary_file(&log->summary, id);
    return file && (!file->removed || file->kept) ? file : NULL;
}
