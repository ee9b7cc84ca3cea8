#include "replication/log/ring_user.h"

#include <string.h>

#include "replication/log/ring.h"
#include "replication/log/state.h"
#include "replication/log/store.h"

/* With more than this to sync, writing it twice costs more than a sync of the files does. */
enum { UNFLUSHED_BYTES_MAX = 256 * KIB, UNFLUSHED_RING_SHARE = 8 };

struct ring_user {
    struct ring_share *share; /* NULL if the store has no ring. */
    void (*flush_files)(struct log *log);
    uint64_t asked_offset; /* LEO when a sync of the ring was last asked for. */

    /* The end of the last batch that the ring lacks. Until the files have made that durable, the
     * batches after it do not count. */
    uint64_t skipped_offset;
    uint64_t files_offset; /* LEO when the last flush of the files began. */

    /* Running totals of the batches' lengths: at LEO, when that flush began, and as far as is known
     * to be durable. */
    uint64_t bytes, files_bytes, flushed_bytes;
};

static void review(struct log *log)
{
    struct ring_user *user = log->ring_user;
    struct log_state *state = &log->state;
    if (!user->share)
        return;
    if (!state->failure && user->skipped_offset <= state->flushed)
        state->flushed = MAX(state->flushed, ring_synced_offset(user->share));
    if (state->flushed == state->leo)
        user->flushed_bytes = user->bytes;
    log->awaited.ring_end = ring_awaits_end(user->share);
    log->awaited.ring = user->asked_offset > MAX(state->flushed, ring_synced_offset(user->share));
}

/* The files have every batch too, so only an end must fail with the ring. */
static void on_failure(struct log *log, int rc)
{
    struct ring_user *user = log->ring_user;
    if (log->awaited.ring_end) {
        log_fail(log, rc, "write the write-ahead ring for the log");
        return;
    }
    struct problem problem;
    problem_set(&problem, rc, "cannot write the write-ahead ring %s: %s", log->store->ring_path,
                strerror(-rc));
    problem_remedy(&problem, "commits are slower until it can; check that disk");
    log_report(log, &problem);
    user->asked_offset = 0;
    user->skipped_offset = log->state.leo;
    user->flush_files(log);
}

static void on_written(void *context, int rc)
{
    struct log *log = context;
    if (rc < 0 && !log->state.failure)
        on_failure(log, rc);
    review(log);
    log_publish(log);
    store_notify(log);
}

static void on_crowded(void *context)
{
    struct log *log = context;
    log->ring_user->flush_files(log);
}

void ring_user_open(struct log *log, void (*flush_files)(struct log *log))
{
    struct ring_user *user = log->ring_user = memory_zeroed(sizeof *log->ring_user);
    user->flush_files = flush_files;
    if (log->store->ring)
        user->share = ring_attach(log->store->ring, log->ring_key,
                                  (struct ring_observer){log, on_written, on_crowded});
}

void ring_user_close(struct log *log)
{
    if (log->ring_user->share)
        ring_detach(log->ring_user->share);
    free(log->ring_user);
    log->ring_user = NULL;
}

/* An earlier log with this key may have had batches that this one has lost. */
void ring_user_on_recovered(struct log *log)
{
    struct ring_user *user = log->ring_user;
    user->skipped_offset = log->state.leo;
    if (user->share && (ring_holds(user->share) || ring_awaits_end(user->share)))
        ring_user_add_end(log);
}

static bool worth_writing_twice(const struct log *log)
{
    const struct ring_user *user = log->ring_user;
    uint64_t ring_bytes = (uint64_t)ring_file(log->store->ring)->page_count * RING_PAGE_BYTES;
    return user->skipped_offset <= user->files_offset &&
           user->bytes - user->flushed_bytes <=
               MIN(UNFLUSHED_BYTES_MAX, ring_bytes / UNFLUSHED_RING_SHARE);
}

void ring_user_add_batch(struct log *log, const struct entry *entry, const uint8_t *payload,
                         bool eligible)
{
    struct ring_user *user = log->ring_user;
    user->bytes += entry->batch.flags & BATCH_REMOVED ? 0 : entry->batch.length;
    if (user->share && eligible && worth_writing_twice(log)) {
        struct extent place = journal_last_extent(&log->journal);
        struct ring_batch batch = {place.disk_file.number, place.position, *entry, payload};
        if (ring_add_batch(user->share, &batch))
            return;
    }
    user->skipped_offset = batch_end(&entry->batch);
}

bool ring_user_add_end(struct log *log)
{
    struct ring_user *user = log->ring_user;
    uint64_t leo = log->state.leo;
    user->asked_offset = MIN(user->asked_offset, leo);
    user->skipped_offset = MIN(user->skipped_offset, leo);
    user->files_offset = MIN(user->files_offset, leo);
    bool added = user->share && ring_add_end(user->share, (struct ring_end){leo, log_latest(log)});
    review(log);
    return added;
}

bool ring_user_flush(struct log *log)
{
    struct ring_user *user = log->ring_user;
    if (user->skipped_offset > user->files_offset)
        return false;
    if (user->share && user->files_offset < log->state.leo) {
        user->asked_offset = log->state.leo;
        ring_sync(user->share);
        review(log);
    }
    return true;
}

void ring_user_on_flush_start(struct log *log)
{
    struct ring_user *user = log->ring_user;
    user->files_offset = log->state.leo;
    user->files_bytes = user->bytes;
    if (user->share)
        ring_begin_release(user->share);
}

void ring_user_on_flush_success(struct log *log)
{
    struct ring_user *user = log->ring_user;
    user->flushed_bytes = MAX(user->flushed_bytes, user->files_bytes);
    if (user->share)
        ring_end_release(user->share);
    review(log);
}
