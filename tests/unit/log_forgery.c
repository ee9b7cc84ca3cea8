#include "tests/unit/log_forgery.h"

#include "replication/log/envelope.h"
#include "replication/log/inspect.h"

enum { SEGMENT_ENTRIES = 4, BATCH_COUNT = 11, FILE_COUNT = 3, LONG_LINE_BYTES = 3000 };

struct fixture *forgery_new(void)
{
    char line[LONG_LINE_BYTES + 1] = "";
    memset(line, 'x', LONG_LINE_BYTES);

    struct fixture *fixture = fixture_new(1, SEGMENT_ENTRIES, 8);
    for (uint64_t i = 0; i < BATCH_COUNT; i++) {
        fixture_append(fixture, i % FILE_COUNT, i % FILE_COUNT ? "a\nb\n" : line);
        if (i == 1)
            log_commit(fixture->log, fixture->state->leo);
        if (i == 4)
            fixture_begin_epoch(fixture, 2);
        fixture_drain(fixture);
    }
    log_commit(fixture->log, 5);
    fixture_kill(fixture);
    return fixture;
}

void forgery_bend(struct fixture *fixture, const char *const *paths, size_t path_count,
                  size_t record_size, struct slice input)
{
    for (size_t file = 0; file < path_count; file++) {
        struct slice stored = sim_disk_peek(fixture->disk, paths[file]);
        assert(stored.size > 0);
        uint8_t *bytes = memory_copy(stored.data, stored.size);
        for (size_t at = 0; at + 3 <= input.size; at += 3) {
            size_t choice = input.data[at] + ((size_t)input.data[at + 1] << 8);
            if (choice % path_count == file)
                bytes[choice / path_count % stored.size] ^= input.data[at + 2];
        }

        size_t size = record_size ? record_size : stored.size;
        for (size_t at = 0; at < stored.size; at += size)
            log_envelope_finish(bytes + at, size, FIXTURE_ID);
        fixture_overwrite(fixture, paths[file], (struct slice){bytes, stored.size});
        free(bytes);
    }
}

static void on_batch(void *context, const struct inspected_batch *inspected)
{
    (void)context;
    assert(inspected->payload.size ==
           (inspected->state == PAYLOAD_SOUND ? inspected->batch.length : 0));
}

static void on_damage(void *context, const struct problem *problem)
{
    (void)context;
    assert(problem->code == -EBADMSG);
}

/* Returns the offset of the last batch that could be read. */
static uint64_t read_everything(struct log *log)
{
    struct batch batch = {0};
    struct slice bytes;
    struct damage damage;
    for (uint64_t offset = 0; offset < 2 * BATCH_COUNT; offset++) {
        struct log_iterator *iterator = log_iterator_open(log, offset);
        if (log_iterator_next(iterator, true, &batch, &bytes, &damage) == 0 && offset % 4 == 1)
            log_repair_entry(log, &batch);
        log_iterator_close(iterator);

        struct batch copy;
        if (log_copy_entry(log, offset, true, &copy, &damage) < 0) {
            copy = (struct batch){.base_offset = offset, .record_count = 1 + (uint32_t)offset % 5};
            copy = batch_merged(offset, &copy);
        }
        log_repair_entry(log, &copy);
        struct log_walk walk = {offset, offset};
        log_walk_next(log, &walk, true, &copy, &damage);
        log_walk_seek_time(log, &walk, (int64_t)offset, true, &damage);
    }
    for (uint64_t file = 0; file < FILE_COUNT; file++)
        log_read(log, file, 0, MIB, true, &bytes, &damage);
    return batch.base_offset;
}

void forgery_exercise(struct fixture *fixture)
{
    struct inspected_log summary;
    inspect_log(&fixture->disk->disk, "/partitions", "p", FIXTURE_ID,
                &(struct inspector){NULL, on_batch, on_damage, 0}, &summary, &fixture->problem);

    for (int round = 0; round < 2 && fixture_try_open(fixture) == 0; round++) {
        fixture_drain(fixture);
        assert(fixture->state->hw <= fixture->state->leo);
        uint64_t last = read_everything(fixture->log);
        log_commit(fixture->log, last);
        log_truncate(fixture->log, round ? 1 : last, false);
        log_remove_file(fixture->log, 1, false);
        log_remove_file(fixture->log, 2, false);
        log_commit(fixture->log, fixture->state->leo);
        log_checkpoint(fixture->log);
        fixture_drain(fixture);
        fixture_kill(fixture);
    }
    fixture_free(fixture);
}
