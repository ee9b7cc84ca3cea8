#include "replication/log/batch_merger.h"

#include <string.h>

static bool continues(const struct batch_merger *merger, const struct batch *batch)
{
    const struct batch *first = &merger->batches[0], *last = &merger->batches[merger->count - 1];
    return merger->count < MERGER_BATCHES_MAX && batch->epoch == last->epoch &&
           batch->base_offset == batch_end(last) &&
           batch_end(batch) - first->base_offset <= UINT32_MAX;
}

static bool superseded(const struct batch_merger *merger, const struct batch *earlier,
                       const struct batch *later)
{
    return !earlier->producer || earlier->producer == later->producer ||
           earlier->time_ms < merger->expired_ms;
}

bool batch_merger_add(struct batch_merger *merger, const struct batch *batch)
{
    assert(batch->flags & BATCH_REMOVED);
    if (merger->count && !continues(merger, batch))
        return false;

    merger->batches[merger->count++] = *batch;
    for (size_t i = merger->count - 1; i > 0; i--) {
        struct batch *earlier = &merger->batches[i - 1];
        if (superseded(merger, earlier, batch)) {
            earlier[1] = batch_merged(earlier->base_offset, &earlier[1]);
            memmove(earlier, earlier + 1, (merger->count-- - i) * sizeof *earlier);
        }
    }
    return true;
}
