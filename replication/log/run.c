#include "replication/log/run.h"

#include <string.h>

static bool continues(const struct run *run, const struct batch *batch)
{
    const struct batch *first = &run->batches[0], *last = &run->batches[run->count - 1];
    return run->count < RUN_BATCHES_MAX && batch->epoch == last->epoch &&
           batch->base_offset == batch_end(last) &&
           batch_end(batch) - first->base_offset <= UINT32_MAX;
}

static bool superseded(const struct batch *earlier, const struct batch *later)
{
    return !earlier->producer ||
           (earlier->producer == later->producer && earlier->incarnation == later->incarnation);
}

bool run_add(struct run *run, const struct batch *batch)
{
    assert(batch->flags & BATCH_REMOVED);
    if (run->count && !continues(run, batch))
        return false;

    run->batches[run->count++] = *batch;
    for (size_t i = run->count - 1; i > 0; i--) {
        struct batch *earlier = &run->batches[i - 1];
        if (superseded(earlier, batch)) {
            earlier[1] = batch_merged(earlier->base_offset, &earlier[1]);
            memmove(earlier, earlier + 1, (run->count-- - i) * sizeof *earlier);
        }
    }
    return true;
}
