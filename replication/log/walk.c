/* log_walk: finding committed batches by offset or by time. */
#include "replication/log/prefetch.h"
#include "replication/log/state.h"

static int explain(struct log *log, int rc, struct journal_place place, struct extent cold,
                   struct damage *damage)
{
    if (rc == -EAGAIN)
        return prefetch_start(log, cold);
    *damage = (struct damage){.kind = DAMAGE_ENTRY, .offset = place.offset};
    return -EBADMSG;
}

int log_walk_next(struct log *log, struct log_walk *walk, bool wait, struct batch *batch,
                  struct damage *damage)
{
    if (walk->offset >= log->state.hw)
        return -ENODATA;

    struct journal_place place = {walk->offset, walk->hint};
    struct extent cold = {0};
    struct entry entry;
    int rc = journal_locate(&log->journal, &place, &entry, wait ? NULL : &cold);
    if (rc < 0)
        return explain(log, rc, place, cold, damage);

    const struct log_summary_file *file = log_summary_file(&log->summary, entry.batch.file);
    *batch = entry.batch;
    if (!file || file->removed)
        batch->flags |= BATCH_REMOVED;
    *walk = (struct log_walk){batch_end(batch), place.index + 1};
    return 0;
}

int log_walk_seek_time(struct log *log, struct log_walk *walk, int64_t time_ms, bool wait,
                       struct damage *damage)
{
    struct journal_place place;
    struct extent cold = {0};
    int rc = journal_find_time(&log->journal, time_ms, log->summary.at[VIEW_HW].index, &place,
                               wait ? NULL : &cold);
    if (rc < 0)
        return explain(log, rc, place, cold, damage);
    *walk = (struct log_walk){place.offset, place.index};
    return 0;
}
