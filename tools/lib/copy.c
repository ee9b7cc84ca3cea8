#include "tools/lib/copy.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "tools/lib/transfer_link.h"

enum { PROGRESS_GAP_MS = 200, LONG_ROUND_MS = 5000 };

static void show_progress(struct copy *copy)
{
    if (transfer_now_ms() < copy->shown_ms + PROGRESS_GAP_MS)
        return;
    copy->shown_ms = transfer_now_ms();
    char line[128];
    snprintf(line, sizeof line, "offset %" PRIu64 " of %" PRIu64 ", lag %" PRIu64 ", %.1f MiB",
             copy->offset, copy->end_offset, copy->end_offset - copy->offset,
             (double)copy->bytes / MIB);
    if (isatty(STDERR_FILENO) || (copy->logged && copy->shown_ms >= copy->round_ms + LONG_ROUND_MS))
        meter_show(&copy->meter, line);
}

int copy_begin_round(struct copy *copy, const struct manifest *manifest, struct problem *problem)
{
    copy->round_ms = transfer_now_ms();
    copy->end_offset = manifest->head.end.end;
    assert(copy->offset <= copy->end_offset);
    return copy->begin_round(copy, manifest, problem);
}

int copy_add_records(struct copy *copy, struct fetch_result *records, struct problem *problem)
{
    uint64_t from = copy->offset;
    assert(from < records->next.end && records->next.end <= copy->end_offset);
    copy->offset = records->next.end;
    copy->bytes += records->bytes.size;
    show_progress(copy);
    return copy->add_records(copy, from, records, problem);
}

int copy_end(struct copy *copy, struct problem *problem)
{
    assert(copy->offset == copy->end_offset);
    return copy->end(copy, problem);
}
