/* The write-ahead ring, with right checksums on its pages and wrong contents. An input is edits of
 * three bytes: a page, a byte near its start, and a mask. */
#include "replication/log/envelope.h"
#include "replication/log/ring_file.h"
#include "tests/unit/log_forgery.h"

enum { PAGE_COUNT = 16, LONG_LINE_BYTES = 5000 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void commit(struct fixture *fixture, uint64_t file, const char *text)
{
    fixture_append(fixture, file, text);
    log_flush(fixture->log);
    fixture_drain(fixture);
}

/* Its batches are only in the ring, one of them on two pages, with a new epoch among them. */
static struct fixture *new_sample(void)
{
    char line[LONG_LINE_BYTES + 1] = "";
    memset(line, 'x', LONG_LINE_BYTES);
    struct fixture *fixture = fixture_new_with(&(struct fixture_options){
        .segment_entries = 64, .descriptors_max = 8, .ring_bytes = PAGE_COUNT * RING_PAGE_BYTES});
    commit(fixture, 0, "a\nb\n");
    commit(fixture, 1, line);
    fixture_begin_epoch(fixture, 2);
    commit(fixture, 2, "c\n");
    fixture_kill(fixture);
    sim_disk_power_cut(fixture->disk, POWER_CUT_DROP);
    fixture->disk->capacity_bytes = MIB; /* A position may be anywhere, and files are not sparse. */
    return fixture;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fixture *fixture = new_sample();
    struct slice stored = sim_disk_peek(fixture->disk, FIXTURE_RING);
    uint8_t *bytes = memory_copy(stored.data, stored.size);
    for (size_t at = 0; at + 3 <= size; at += 3)
        bytes[data[at] % PAGE_COUNT * RING_PAGE_BYTES + data[at + 1]] ^= data[at + 2];
    for (size_t at = 0; at < stored.size; at += RING_PAGE_BYTES)
        log_envelope_finish(bytes + at, RING_PAGE_BYTES, PAGE_COUNT);
    fixture_overwrite(fixture, FIXTURE_RING, (struct slice){bytes, stored.size});
    free(bytes);
    forgery_exercise(fixture);
    return 0;
}
