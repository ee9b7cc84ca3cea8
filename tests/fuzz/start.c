/* Any name is refused with a printable cause, or is a START that reads back as the same. */
#include "replication/client/streams/start.h"

#include <inttypes.h>
#include <string.h>

#include "replication/base/memory.h"
#include "replication/base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The years 1970 to 9999, which text_time() writes in the form that is read. */
static bool is_printable(int64_t time_ms)
{
    return time_ms >= 0 && time_ms < INT64_C(253402300800000);
}

static void check_reads_back(const struct start *start)
{
    char *text = start->kind == START_TIME
                     ? memory_string(text_time(start->time_ms).text)
                     : memory_format("framed,%" PRIu64 ",%d", start->offset, start->epoch);
    struct start again;
    struct problem problem;
    int rc = start_parse(text, &again, &problem);
    assert(rc == 0 && again.offset == start->offset && again.epoch == start->epoch &&
           again.time_ms == start->time_ms);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memcpy(memory_zeroed(size + 1), data, size);
    struct start start;
    struct problem problem;
    if (start_parse(text, &start, &problem) < 0)
        assert(problem.code == -EINVAL && problem.remedy[0] && !strpbrk(problem.cause, "\n\r\033"));
    else if (is_printable(start.time_ms))
        check_reads_back(&start);
    free(text);
    return 0;
}
