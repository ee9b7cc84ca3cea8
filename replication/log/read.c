#include "replication/log/read.h"

#include "replication/log/prefetch.h"
#include "replication/log/state.h"
#include "replication/log/store.h"

int read_blocks(struct log *log, const struct log_summary_file *file, struct span span, bool wait,
                struct damage *damage)
{
    struct extent cold = {0};
    struct span bad;
    int rc =
        data_read_blocks(&log->dir, file, span, &log->store->blocks, &bad, wait ? NULL : &cold);
    if (rc == -EAGAIN)
        return prefetch_start(log, cold);
    if (rc < 0)
        *damage = (struct damage){.kind = DAMAGE_BLOCK,
                                  .file = file->id,
                                  .position = bad.start,
                                  .length = (uint32_t)MIN(bad.end - bad.start, READ_BYTES_MAX)};
    return rc;
}

int log_read(struct log *log, uint64_t file, uint64_t position, size_t size, bool wait,
             struct slice *bytes, struct damage *damage)
{
    *bytes = (struct slice){0};
    const struct log_summary_file *known = log_readable_file(log, file);
    if (!known || position >= known->end[VIEW_HW].size || size == 0)
        return 0;

    size = MIN(MIN(size, READ_BYTES_MAX), known->end[VIEW_HW].size - position);
    int rc = read_blocks(log, known, (struct span){position, position + size}, wait, damage);
    if (rc == 0)
        *bytes = (struct slice){log->store->blocks.data + position % BLOCK_BYTES, size};
    return rc;
}
