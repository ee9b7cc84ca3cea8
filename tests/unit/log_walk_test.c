/* Finding committed batches by offset and by time. */
#include "replication/log/entry.h"
#include "tests/unit/log_fixture.h"

enum { SEGMENT_ENTRIES = 4, BATCH_COUNT = 21, STEP_MS = 1000 };

/* Batch i has offsets 2i and 2i + 1, in file 1 or 2. Times rise a step with every second batch. The
 * last is not committed. */
static int setup(void **state)
{
    struct fixture *fixture = *state = fixture_new(1, SEGMENT_ENTRIES, 8);
    for (int64_t i = 0; i < BATCH_COUNT; i++) {
        log_commit(fixture->log, fixture->state->leo);
        struct batch batch = fixture_place(fixture, 1 + (uint64_t)i % 2, "a\nb\n");
        batch.time_ms = (1 + i / 2) * STEP_MS;
        assert_int_equal(log_append(fixture->log, &batch, (const uint8_t *)"a\nb\n"), 0);
    }
    return 0;
}

static uint64_t offset_at(struct fixture *fixture, int64_t time_ms)
{
    struct log_walk walk;
    struct damage damage;
    assert_int_equal(log_walk_seek_time(fixture->log, &walk, time_ms, true, &damage), 0);
    return walk.offset;
}

static void every_offset_is_found_whatever_the_hint(void **state)
{
    struct fixture *fixture = *state;
    log_remove_file(fixture->log, 2, false);
    for (uint64_t hint = 0; hint < BATCH_COUNT + 2; hint++) {
        for (uint64_t offset = 0; offset < fixture->state->leo + 2; offset++) {
            struct log_walk walk = {offset, hint};
            struct batch batch;
            struct damage damage;
            int rc = log_walk_next(fixture->log, &walk, true, &batch, &damage);
            assert_int_equal(rc, offset < fixture->state->hw ? 0 : -ENODATA);
            if (rc < 0)
                continue;
            assert_int_equal(batch.base_offset, offset / 2 * 2);
            assert_int_equal(batch.flags, batch.file == 2 ? BATCH_REMOVED : 0);
            assert_int_equal(walk.offset, batch_end(&batch));
        }
    }
}

static void a_time_leads_to_the_first_batch_that_is_no_earlier(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(offset_at(fixture, INT64_MIN), 0);
    for (int64_t step = 0; step < BATCH_COUNT / 2; step++) {
        assert_int_equal(offset_at(fixture, step * STEP_MS + 1), 4 * step);
        assert_int_equal(offset_at(fixture, (step + 1) * STEP_MS), 4 * step);
    }
    assert_int_equal(offset_at(fixture, INT64_MAX), fixture->state->hw);
}

static void a_leader_with_a_slow_clock_lowers_no_time(void **state)
{
    struct fixture *fixture = *state;
    fixture_restart(fixture);
    fixture_begin_epoch(fixture, 1);
    struct batch batch = fixture_place(fixture, 1, "c\n");
    assert_int_equal(batch.time_ms, (1 + BATCH_COUNT / 2) * STEP_MS);
    batch.time_ms--;
    assert_int_equal(log_append(fixture->log, &batch, (const uint8_t *)"c\n"), -EPROTO);
}

static void damage_stops_only_the_searches_that_it_hides(void **state)
{
    struct fixture *fixture = *state;
    fixture_checkpoint(fixture);
    struct slice stored = sim_disk_peek(fixture->disk, FIRST_SEGMENT);
    uint8_t bytes[SEGMENT_ENTRIES * ENTRY_BYTES];
    memcpy(bytes, stored.data, sizeof bytes);
    bytes[2 * ENTRY_BYTES + 20] ^= 1;
    fixture_overwrite(fixture, FIRST_SEGMENT, (struct slice){bytes, sizeof bytes});
    fixture_restart(fixture);

    struct log_walk walk = {.offset = 5};
    struct batch batch;
    struct damage damage;
    assert_int_equal(log_walk_next(fixture->log, &walk, true, &batch, &damage), -EBADMSG);
    assert_int_equal(damage.offset, 4);
    assert_int_equal(log_walk_seek_time(fixture->log, &walk, 2 * STEP_MS, true, &damage), -EBADMSG);
    assert_int_equal(damage.offset, 4);
    assert_int_equal(walk.offset, 5);
    assert_int_equal(offset_at(fixture, STEP_MS), 0);
    assert_int_equal(offset_at(fixture, 3 * STEP_MS), 8);
}

#define WALK_TEST(name) cmocka_unit_test_setup_teardown(name, setup, fixture_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WALK_TEST(every_offset_is_found_whatever_the_hint),
        WALK_TEST(a_time_leads_to_the_first_batch_that_is_no_earlier),
        WALK_TEST(a_leader_with_a_slow_clock_lowers_no_time),
        WALK_TEST(damage_stops_only_the_searches_that_it_hides),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
