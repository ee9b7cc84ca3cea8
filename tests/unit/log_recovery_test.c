/* What a log is when it is opened after a crash, a power cut or a failed sync. */
#include "replication/base/checksum.h"
#include "replication/log/entry.h"
#include "tests/unit/log_fixture.h"

static void bytes_without_an_entry_go_in_silence(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\n");
    log_commit(fixture->log, 1);
    log_set_shown_hw(fixture->log, 7);
    struct batch batch = fixture_place(fixture, 1, "b\n");
    sim_disk_crash_after(fixture->disk, 1);
    assert_int_equal(log_append(fixture->log, &batch, (const uint8_t *)"b\n"), -EIO);
    fixture_expect_stored(fixture, FIXTURE_PART("1.data"), "a\nb\n");

    fixture->problem_count = 0;
    fixture_restart(fixture);
    assert_false(fixture->state->suspect || fixture->state->created);
    assert_int_equal(fixture->problem_count, 0);
    assert_int_equal(fixture->state->hw, 1);
    assert_int_equal(fixture->state->shown_hw, 7);
    fixture_expect_stored(fixture, FIXTURE_PART("1.data"), "a\n");
}

static void a_crash_anywhere_in_a_truncation_leaves_a_prefix(void **state)
{
    (void)state;
    for (uint64_t calls = 0, rc = 1; rc != 0; calls++) {
        struct fixture *fixture = fixture_new(calls, 2, 16);
        for (uint64_t i = 0; i < 7; i++)
            fixture_append(fixture, 1 + i % 2, "a\n");
        fixture_checkpoint(fixture);
        sim_disk_crash_after(fixture->disk, calls);
        rc = log_truncate(fixture->log, 3, false) != 0;

        fixture_restart(fixture);
        assert_false(fixture->state->suspect);
        assert_in_range(fixture->state->leo, 3, rc ? 7 : 3);
        log_commit(fixture->log, 7);
        fixture_expect(fixture, 2, &"a\na\na\n"[6 - fixture->state->leo / 2 * 2]);
        fixture_free(fixture);
    }
}

static void scenario_22_suspicion_outlives_a_second_crash(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\n");
    fixture_append(fixture, 1, "b\n");
    fixture_append(fixture, 1, "c\n");
    log_commit(fixture->log, 3);
    fixture_kill(fixture);
    sim_disk_flip(fixture->disk, FIRST_SEGMENT, ENTRY_BYTES + 20);

    assert_int_equal(fixture_try_open(fixture), 0);
    assert_true(fixture->state->suspect);
    assert_int_equal(fixture->state->leo, 1);
    assert_int_equal(fixture->state->shown_hw, 3);
    fixture_power_cut(fixture, POWER_CUT_DROP);
    assert_true(fixture->state->suspect);
    fixture_expect_stored(fixture, "/lost+found/p.1z/1-1.1-app_log__", "b\nc\n");

    assert_int_equal(log_clear_suspect(fixture->log), 0);
    sim_workers_drain(&fixture->workers);
    fixture_power_cut(fixture, POWER_CUT_DROP);
    assert_false(fixture->state->suspect);
}

static void scenario_25_a_removal_and_a_crash_spare_the_other_file(void **state)
{
    (void)state;
    for (uint64_t calls = 0; calls < 12; calls++) {
        struct fixture *fixture = fixture_new(calls, 0, 16);
        fixture_append(fixture, 1, "f\n");
        fixture_append(fixture, 2, "g\n");
        log_commit(fixture->log, 2);
        sim_disk_crash_after(fixture->disk, calls / 2);
        log_remove_file(fixture->log, 1, false);
        fixture_drain(fixture);

        fixture_restart(fixture);
        if (calls % 2)
            fixture_power_cut(fixture, POWER_CUT_RANDOM);
        assert_false(fixture->state->suspect);
        fixture_expect(fixture, 2, "g\n");
        assert_int_equal(fixture_exists(fixture, FIXTURE_PART("1.data")), calls / 2 == 0);
        fixture_free(fixture);
    }
}

static void a_failed_sync_is_never_retried_into_a_success(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct fixture *fixture = fixture_new(seed, 0, 16);
        fixture_append(fixture, 1, "a\n");
        log_commit(fixture->log, 1);
        fixture->disk->faults.sync = 100;
        log_flush(fixture->log);
        fixture_drain(fixture);

        fixture->disk->faults.sync = 0;
        log_flush(fixture->log);
        fixture_drain(fixture);
        assert_int_equal(fixture->state->flushed, 0);
        struct batch batch = fixture_place(fixture, 1, "b\n");
        assert_int_equal(log_append(fixture->log, &batch, (const uint8_t *)"b\n"), -EIO);
        fixture_expect(fixture, 1, "a\n");

        fixture_restart(fixture);
        assert_int_equal(fixture->state->flushed, 1);
        fixture_power_cut(fixture, POWER_CUT_DROP);
        fixture_expect(fixture, 1, "a\n");
        fixture_free(fixture);
    }
}

static void the_strict_mark_follows_the_flush(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\n");
    log_set_strict(fixture->log, true);
    assert_true(fixture->state->strict);
    fixture_restart(fixture);
    assert_false(fixture->state->strict);

    fixture_append(fixture, 1, "b\n");
    log_set_strict(fixture->log, true);
    fixture_drain(fixture);
    fixture_power_cut(fixture, POWER_CUT_DROP);
    assert_true(fixture->state->strict);
    assert_int_equal(fixture->state->leo, 2);

    log_set_strict(fixture->log, false);
    assert_true(fixture->state->strict);
    fixture_drain(fixture);
    assert_false(fixture->state->strict);
    fixture_power_cut(fixture, POWER_CUT_DROP);
    assert_false(fixture->state->strict);
}

/* Disk calls that it takes to open a log of one segment's worth of batches. */
static uint64_t cost_of_opening(uint64_t batch_count, uint64_t hw)
{
    struct fixture *fixture = fixture_new(1, 32768, 16);
    for (uint64_t i = 0; i < batch_count; i++) {
        fixture_append(fixture, 1, "a line\n");
        fixture_drain(fixture);
    }
    log_commit(fixture->log, hw);
    fixture_kill(fixture);

    uint64_t calls = fixture->disk->call_count;
    assert_int_equal(fixture_try_open(fixture), 0);
    calls = fixture->disk->call_count - calls;
    assert_int_equal(fixture->state->leo, batch_count);
    assert_int_equal(log_file_state(fixture->log, 1).size, hw * 7);
    fixture_free(fixture);
    return calls;
}

static void opening_costs_the_same_however_long_the_log(void **state)
{
    (void)state;
    uint64_t small = cost_of_opening(4096 + 100, 0);
    assert_int_equal(cost_of_opening(7 * 4096 + 100, 0), small);
    assert_int_equal(cost_of_opening(7 * 4096 + 100, 7 * 4096 + 100), small);
}

static void a_lost_summary_is_rebuilt(void **state)
{
    static const char *const paths[] = {FIXTURE_PART("checkpoint"), FIXTURE_PART("bookmark"),
                                        FIXTURE_PART("leader-epoch-checkpoint")};
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\n");
    fixture_append(fixture, 2, "gone\n");
    fixture_begin_epoch(fixture, 4);
    struct batch last = fixture_append(fixture, 1, "b\n");
    log_remove_file(fixture->log, 2, false);
    fixture_drain(fixture);

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        fixture_checkpoint(fixture);
        size_t size = sim_disk_peek(fixture->disk, paths[i]).size;
        for (size_t at = 0; at <= size; at++) {
            fixture_kill(fixture);
            if (!sim_disk_flip(fixture->disk, paths[i], at))
                fixture_delete(fixture, paths[i]);
            fixture_open(fixture);
            assert_false(fixture->state->suspect);
            fixture_expect(fixture, 1, "a\nb\n");
            assert_int_equal(log_last_sequence(fixture->log, 1), last.sequence);
            fixture_expect_stored(fixture, paths[2], "0\n2\n0 0\n4 2\n");
        }
    }
}

static void a_journal_that_ends_below_hw_is_suspect(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\n");
    log_commit(fixture->log, 1);
    fixture_kill(fixture);
    fixture_delete(fixture, FIRST_SEGMENT);
    fixture_open(fixture);
    assert_true(fixture->state->suspect);
    fixture_expect_stored(fixture, "/lost+found/p.1z/0-1.1-app_log__", "a\n");
}

static void no_crash_makes_a_missing_log_look_complete(void **state)
{
    (void)state;
    for (uint64_t calls = 0, rc = 1; rc != 0; calls++) {
        struct fixture *fixture = fixture_new(calls, 0, 16);
        fixture_kill(fixture);
        log_store_remove(fixture->store, "p", FIXTURE_ID);
        fixture_drain(fixture);

        fixture->observer.expects_log = true;
        sim_disk_crash_after(fixture->disk, calls);
        rc = fixture_try_open(fixture) != 0;
        fixture_restart(fixture);
        assert_true(fixture->state->suspect);
        fixture_free(fixture);
    }
}

/* Changes a word in the envelope of the record that fills a file, and mends its checksum. */
static void forge(struct fixture *fixture, const char *path, size_t at, uint8_t difference)
{
    struct slice stored = sim_disk_peek(fixture->disk, path);
    uint8_t *record = memory_copy(stored.data, stored.size);
    record[at] ^= difference;
    uint32_t sum = checksum(0, record, stored.size - 4);
    for (size_t i = 0; i < 4; i++)
        record[stored.size - 4 + i] = (uint8_t)(sum >> 8 * i);
    fixture_overwrite(fixture, path, (struct slice){record, stored.size});
    free(record);
}

static void expect_refusal(struct fixture *fixture, const char *path)
{
    forge(fixture, path, 0, 1);
    assert_int_equal(fixture_try_open(fixture), -EPROTONOSUPPORT);
    assert_non_null(strstr(fixture->problem.cause, "format version"));
    forge(fixture, path, 0, 1);
    forge(fixture, path, 4, 1);
    assert_int_equal(fixture_try_open(fixture), -EMEDIUMTYPE);
    forge(fixture, path, 4, 1);
}

static void another_version_or_partition_is_refused(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\n");
    fixture_kill(fixture);
    expect_refusal(fixture, FIRST_SEGMENT);
    expect_refusal(fixture, FIXTURE_PART("bookmark"));

    fixture_open(fixture);
    fixture_checkpoint(fixture);
    fixture_kill(fixture);
    expect_refusal(fixture, FIXTURE_PART("checkpoint"));

    fixture_open(fixture);
    assert_false(fixture->state->suspect);
    fixture_expect(fixture, 1, "a\n");
}

/* Searches go by the segments' offsets and walks by the entries', so the two must agree. */
static void an_entry_below_the_start_of_its_segment_is_damage(void **state)
{
    (void)state;
    enum { SECOND_BASE_OFFSET_AT = 98 };
    struct fixture *fixture = fixture_new(1, 2, 8);
    for (int i = 0; i < 4; i++)
        fixture_append(fixture, 1, "a\n");
    fixture_checkpoint(fixture);
    fixture_kill(fixture);
    struct disk *disk = &fixture->disk->disk;
    assert_int_equal(disk->rename(disk, FIXTURE_PART("00000000000000000002.journal"),
                                  FIXTURE_PART("00000000000000000003.journal")),
                     0);
    forge(fixture, FIXTURE_PART("checkpoint"), SECOND_BASE_OFFSET_AT, 1);
    fixture_open(fixture);

    struct batch batch;
    struct slice bytes;
    struct damage damage;
    struct log_iterator *iterator = log_iterator_open(fixture->log, 1);
    assert_int_equal(log_iterator_next(iterator, true, &batch, &bytes, &damage), 0);
    assert_int_equal(log_iterator_next(iterator, true, &batch, &bytes, &damage), -EBADMSG);
    log_iterator_close(iterator);
    fixture_free(fixture);
}

/* Each missing entry keeps its place, so a merge or a repair would write them all out. */
static void a_checkpoint_with_a_vast_missing_segment_is_rebuilt(void **state)
{
    enum { FIRST_POINT_AT = 8, POINT_BYTES = 32, INDEX_AT = 8, HIGH_BYTE = 3 };
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\n");
    fixture_checkpoint(fixture);
    fixture_kill(fixture);
    for (size_t i = 0; i < 2; i++) {
        size_t at = FIRST_POINT_AT + i * POINT_BYTES + HIGH_BYTE;
        forge(fixture, FIXTURE_PART("checkpoint"), at, 0x40);
        forge(fixture, FIXTURE_PART("checkpoint"), at + INDEX_AT, 0x40);
    }

    assert_int_equal(fixture_try_open(fixture), 0);
    assert_int_equal(fixture->state->leo, 1);
    assert_non_null(strstr(fixture->problem.cause, "checkpoint is damaged"));
    fixture_drain(fixture);
    fixture_expect(fixture, 1, "a\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(bytes_without_an_entry_go_in_silence),
        cmocka_unit_test(a_crash_anywhere_in_a_truncation_leaves_a_prefix),
        FIXTURE_TEST(scenario_22_suspicion_outlives_a_second_crash),
        cmocka_unit_test(scenario_25_a_removal_and_a_crash_spare_the_other_file),
        cmocka_unit_test(a_failed_sync_is_never_retried_into_a_success),
        FIXTURE_TEST(the_strict_mark_follows_the_flush),
        cmocka_unit_test(opening_costs_the_same_however_long_the_log),
        FIXTURE_TEST(a_lost_summary_is_rebuilt),
        FIXTURE_TEST(a_journal_that_ends_below_hw_is_suspect),
        cmocka_unit_test(no_crash_makes_a_missing_log_look_complete),
        FIXTURE_TEST(another_version_or_partition_is_refused),
        cmocka_unit_test(an_entry_below_the_start_of_its_segment_is_damage),
        FIXTURE_TEST(a_checkpoint_with_a_vast_missing_segment_is_rebuilt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
