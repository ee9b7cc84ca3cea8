/* A log on a sound disk: what it stores and shows, and what that costs in calls of the disk. */
#include "replication/log/summary.h"
#include "tests/unit/log_fixture.h"

static void nothing_at_or_above_hw_is_shown(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\nb\n");
    struct batch other = fixture_append(fixture, 2, "x\n");
    fixture_append(fixture, 1, "c\n");
    assert_int_equal(fixture->state->leo, 4);
    fixture_expect(fixture, 1, "");

    log_commit(fixture->log, 3);
    log_commit(fixture->log, 2);
    assert_int_equal(fixture->state->hw, 3);
    fixture_expect(fixture, 1, "a\nb\n");
    assert_true(log_file_state(fixture->log, 1).pending);
    assert_false(log_file_state(fixture->log, 2).pending);
    assert_int_equal(log_file_state(fixture->log, 2).time_ms, other.time_ms);
    fixture_expect_stored(fixture, FIXTURE_PART("1.data"), "a\nb\nc\n");
}

static void a_batch_must_continue_the_log(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\n");
    struct batch good = fixture_place(fixture, 1, "b\n");
    struct batch bad[] = {good, good, good, good, good, good, good};
    bad[0].base_offset++;
    bad[1].position++;
    bad[2].epoch++;
    bad[3].time_ms = 0;
    bad[4].record_count = 0;
    bad[5].length = BATCH_BYTES_MAX + 1;
    bad[6].file = 2;

    uint64_t calls = fixture->disk->call_count;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(log_append(fixture->log, &bad[i], (const uint8_t *)"b\n"), -EPROTO);
    assert_int_equal(fixture->disk->call_count, calls);
    assert_int_equal(log_append(fixture->log, &good, (const uint8_t *)"b\n"), 0);
}

static void the_common_calls_are_cheap(void **state)
{
    struct fixture *fixture = *state;
    const struct sim_disk *disk = fixture->disk;
    assert_int_equal(disk->open_count, 0);
    fixture_append(fixture, 1, "a\n");
    log_flush(fixture->log);
    fixture_drain(fixture);
    assert_int_equal(disk->open_count, 0);
    fixture_append(fixture, 1, "b\n");
    log_commit(fixture->log, 2);

    uint64_t calls = disk->call_count, syncs = disk->sync_count;
    fixture_append(fixture, 1, "c\n");
    assert_int_equal(disk->call_count - calls, 2);
    log_commit(fixture->log, 3);
    assert_int_equal(disk->call_count - calls, 3);
    fixture_expect(fixture, 1, "a\nb\nc\n");
    assert_int_equal(disk->call_count - calls, 4);

    /* The data and the journal, each in a job of its own: an open and a sync. */
    log_flush(fixture->log);
    assert_int_equal(sim_workers_drain(&fixture->workers), 2);
    assert_int_equal(disk->sync_count - syncs, 2);
    assert_int_equal(disk->call_count - calls, 8);
    assert_int_equal(fixture->state->flushed, 3);
    log_flush(fixture->log);
    assert_false(fixture->state->flushing);
}

static void calls_during_a_flush_share_the_next(void **state)
{
    struct fixture *fixture = *state;
    uint64_t count = fixture->state->flush_count;
    for (int i = 0; i < 5; i++) {
        fixture_append(fixture, 1, "a\n");
        log_flush(fixture->log);
    }
    while (fixture->state->flush_count == count && sim_workers_run(&fixture->workers))
        sim_workers_finish(&fixture->workers);
    assert_int_equal(fixture->state->flushed, 1);
    fixture_drain(fixture);
    assert_int_equal(fixture->state->flushed, 5);
    assert_int_equal(fixture->state->flush_count, count + 2);
}

static void an_iterator_starts_only_at_a_batch_and_reads_ahead(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i < 2000; i++)
        fixture_append(fixture, 1 + (uint64_t)i % 2, "a\nb\n");

    struct batch batch;
    struct slice payload;
    struct damage damage;
    static const uint64_t misses[] = {1, 3999, 4001};
    for (size_t i = 0; i < COUNT_OF(misses); i++) {
        struct log_iterator *iterator = log_iterator_open(fixture->log, misses[i]);
        assert_int_equal(log_iterator_next(iterator, true, &batch, NULL, &damage), -EINVAL);
        log_iterator_close(iterator);
    }

    uint64_t calls = fixture->disk->call_count;
    struct log_iterator *iterator = log_iterator_open(fixture->log, 10);
    for (uint64_t offset = 10; offset < 4000; offset += 2) {
        assert_int_equal(log_iterator_next(iterator, true, &batch, &payload, &damage), 0);
        assert_int_equal(batch.base_offset, offset);
        assert_memory_equal(payload.data, "a\nb\n", 4);
    }
    assert_in_range(fixture->disk->call_count - calls, 1, 40);

    assert_int_equal(log_iterator_next(iterator, true, &batch, &payload, &damage), -ENODATA);
    fixture_append(fixture, 1, "c\n");
    assert_int_equal(log_iterator_next(iterator, true, &batch, &payload, &damage), 0);
    assert_memory_equal(payload.data, "c\n", 2);
    log_iterator_close(iterator);
}

static void cold_bytes_are_fetched_by_a_worker(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\n");
    log_commit(fixture->log, 1);
    fixture->disk->faults.cold = 100;

    struct slice bytes;
    struct damage damage;
    struct batch batch;
    struct log_iterator *iterator = log_iterator_open(fixture->log, 0);
    assert_int_equal(log_read(fixture->log, 1, 0, 9, false, &bytes, &damage), -EAGAIN);
    assert_int_equal(log_iterator_next(iterator, false, &batch, &bytes, &damage), -EAGAIN);
    assert_true(log_prefetching(fixture->log));

    fixture->change_count = 0;
    fixture_drain(fixture);
    assert_int_equal(fixture->change_count, 2);
    assert_false(log_prefetching(fixture->log));
    assert_int_equal(log_iterator_next(iterator, true, &batch, &bytes, &damage), 0);
    log_iterator_close(iterator);
}

static size_t checkpoint_bytes(struct fixture *fixture)
{
    fixture_checkpoint(fixture);
    return sim_disk_peek(fixture->disk, FIXTURE_PART("checkpoint")).size;
}

static struct batch append_as(struct fixture *fixture, producer_id producer, int64_t time_ms)
{
    struct batch batch = fixture_place(fixture, 1, "a\n");
    batch.producer = producer;
    batch.time_ms = time_ms;
    assert_int_equal(log_append(fixture->log, &batch, slice_of("a\n").data), 0);
    return batch;
}

static void producers_that_have_long_been_silent_take_no_room(void **state)
{
    struct fixture *fixture = *state;
    struct batch first = append_as(fixture, 1, 1000);
    size_t bytes = checkpoint_bytes(fixture);
    for (producer_id producer = 2; producer < 100; producer++)
        append_as(fixture, producer, 1000);
    append_as(fixture, UINT64_MAX, 1000 + PRODUCER_RETRY_MS);
    assert_true(checkpoint_bytes(fixture) > bytes);
    fixture_restart(fixture);
    assert_int_equal(log_last_sequence(fixture->log, 1), first.sequence);
    assert_false(log_may_have_forgotten(fixture->log, 0, 1000));

    struct batch last = append_as(fixture, UINT64_MAX, 1001 + PRODUCER_EXPIRY_MS);
    assert_int_equal(checkpoint_bytes(fixture), bytes);
    assert_int_equal(log_last_sequence(fixture->log, 1), 0);
    assert_true(log_may_have_forgotten(fixture->log, 0, 1000));

    /* A batch that is cut off the log leaves the one before it known. */
    append_as(fixture, UINT64_MAX, last.time_ms);
    append_as(fixture, 101, last.time_ms);
    fixture_restart(fixture);
    assert_int_equal(log_truncate(fixture->log, batch_end(&last), false), 0);
    assert_int_equal(log_last_sequence(fixture->log, UINT64_MAX), last.sequence);
    assert_int_equal(log_last_sequence(fixture->log, 101), 0);
}

static void append_from(struct fixture *fixture, client_id client, producer_id producer,
                        int64_t time_ms)
{
    struct batch batch = fixture_place(fixture, 1, "a\n");
    batch.origin = client;
    batch.producer = producer;
    batch.time_ms = time_ms;
    assert_int_equal(log_append(fixture->log, &batch, slice_of("a\n").data), 0);
}

static void a_client_with_many_producers_crowds_out_only_its_own(void **state)
{
    struct fixture *fixture = *state;
    const client_id quiet = CLIENT_ID_MIN, busy = CLIENT_ID_MIN + 1;
    append_as(fixture, 1, 1000);
    append_from(fixture, quiet, 2, 1000);
    producer_id next = 3;
    size_t bytes[2];
    for (size_t round = 0; round < COUNT_OF(bytes); round++) {
        for (size_t i = 0; i <= CLIENT_PRODUCERS_MAX; i++, next++)
            append_from(fixture, busy, next, 1000 + (int64_t)next);
        bytes[round] = checkpoint_bytes(fixture);
        fixture_restart(fixture);
    }
    assert_in_range(bytes[1], bytes[0], bytes[0] + 4 * KIB); /* It lists more segments. */
    assert_true(log_last_sequence(fixture->log, 1) && log_last_sequence(fixture->log, 2));
    assert_true(log_last_sequence(fixture->log, next - CLIENT_PRODUCERS_MAX));
    assert_false(log_last_sequence(fixture->log, next - CLIENT_PRODUCERS_MAX - 1));
    assert_true(log_may_have_forgotten(fixture->log, busy, 1000));
    assert_false(log_may_have_forgotten(fixture->log, busy, PRODUCER_RETRY_MS));
    assert_false(log_may_have_forgotten(fixture->log, quiet, 1000));
}

static void a_producer_that_has_ended_goes_unless_it_appends_again(void **state)
{
    struct fixture *fixture = *state;
    struct log *log = fixture->log;
    const client_id web = CLIENT_ID_MIN;
    append_from(fixture, web, 1, 1000);
    log_commit(log, log_state(log)->leo);
    log_forget_producer(log, web + 1, 1);
    assert_true(log_last_sequence(log, 1));
    log_forget_producer(log, web, 1);
    assert_false(log_last_sequence(log, 1));

    append_from(fixture, web, 2, 1000);
    append_from(fixture, web, 3, 1000);
    log_forget_producer(log, web, 2);
    log_forget_producer(log, web, 3);
    append_from(fixture, web, 3, 1000);
    log_commit(log, log_state(log)->leo);
    assert_false(log_last_sequence(log, 2));
    assert_true(log_last_sequence(log, 3));
    assert_false(log_may_have_forgotten(log, web, 1000));
}

static void truncation_takes_back_files_producers_and_epochs(void **state)
{
    struct fixture *fixture = *state;
    struct batch kept = fixture_append(fixture, 1, "a\n");
    fixture_begin_epoch(fixture, 3);
    fixture_append(fixture, 1, "b\nc\n");
    assert_int_equal(log_truncate(fixture->log, 2, false), -EINVAL);

    uint64_t syncs = fixture->disk->sync_count;
    assert_int_equal(log_truncate(fixture->log, 1, false), 0);
    assert_int_equal(fixture->disk->sync_count, syncs);
    assert_false(fixture->state->appendable);
    assert_int_equal(log_last_sequence(fixture->log, 1), kept.sequence);
    assert_int_equal(log_last_sequence(fixture->log, 2), 0);
    fixture_drain(fixture);

    fixture_power_cut(fixture, POWER_CUT_DROP);
    assert_int_equal(fixture->state->leo, 1);
    fixture_expect_stored(fixture, FIXTURE_PART("1.data"), "a\n");
    fixture_expect_stored(fixture, FIXTURE_PART("leader-epoch-checkpoint"), "0\n1\n0 0\n");
    assert_int_equal(fixture->problem_count, 0);
}

static void scenario_4_an_empty_epoch_goes_though_no_record_does(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "0\n1\n2\n3\n4\n");
    fixture_begin_epoch(fixture, 1);
    fixture_power_cut(fixture, POWER_CUT_DROP);
    assert_int_equal(epoch_cache_latest(log_epochs(fixture->log)), 1);

    assert_int_equal(log_truncate(fixture->log, 5, false), 0);
    fixture_drain(fixture);
    fixture_power_cut(fixture, POWER_CUT_DROP);
    assert_int_equal(epoch_cache_latest(log_epochs(fixture->log)), 0);
    assert_int_equal(fixture->state->leo, 5);
}

static void committed_bytes_are_saved_before_they_are_cut(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\n");
    for (int round = 0; round < 2; round++) {
        fixture_append(fixture, 1, round ? "c\n" : "b\n");
        fixture_checkpoint(fixture);
        assert_int_equal(log_truncate(fixture->log, 1, false), 0);
        assert_int_equal(fixture->state->shown_hw, 1);
        fixture_drain(fixture);
    }
    assert_non_null(strstr(fixture->problem.cause, "/lost+found/p.1z"));

    fixture_power_cut(fixture, POWER_CUT_DROP);
    assert_false(fixture->state->suspect);
    fixture_expect(fixture, 1, "a\n");
    fixture_expect_stored(fixture, "/lost+found/p.1z/1-1.1-app_log__", "b\n");
    fixture_expect_stored(fixture, "/lost+found/p.1z/1-1.2-app_log__", "c\n");
}

static void scenario_16_removed_batches_travel_without_payload(void **state)
{
    struct fixture *leader = *state, *follower = fixture_new(2, 0, 16);
    fixture_append(follower, 1, "old\n");
    fixture_append(leader, 1, "old\n");
    fixture_append(leader, 1, "older\n");
    fixture_append(leader, 2, "new\n");
    log_remove_file(leader->log, 1, false);
    fixture_drain(leader);

    struct batch batch;
    struct slice payload;
    struct damage damage;
    struct log_iterator *iterator = log_iterator_open(leader->log, 1);
    while (log_iterator_next(iterator, true, &batch, &payload, &damage) == 0) {
        assert_int_equal(batch.flags, batch.file == 1 ? BATCH_REMOVED : 0);
        assert_int_equal(payload.size, batch.file == 1 ? 0 : batch.length);
        assert_int_equal(log_append(follower->log, &batch, payload.data), 0);
    }
    log_iterator_close(iterator);

    log_commit(follower->log, 3);
    fixture_restart(follower);
    assert_int_equal(follower->state->hw, 3);
    fixture_expect(follower, 2, "new\n");
    assert_false(fixture_exists(follower, FIXTURE_PART("1.data")));
    fixture_free(follower);
}

static void a_kept_file_stays_until_it_is_let_go(void **state)
{
    struct fixture *fixture = *state;
    for (uint64_t file = 1; file <= 3; file++)
        fixture_append(fixture, file, "a\n");
    log_commit(fixture->log, 3);
    log_remove_file(fixture->log, 1, true);
    log_remove_file(fixture->log, 2, true);
    fixture_drain(fixture);
    fixture_expect(fixture, 1, "a\n");

    struct buffer ids = {0};
    log_list_files(fixture->log, &ids);
    assert_int_equal(ids.size, sizeof(uint64_t));
    assert_memory_equal(ids.data, &(uint64_t){3}, sizeof(uint64_t));
    buffer_free(&ids);

    uint64_t used = fixture->disk->used_bytes;
    log_remove_file(fixture->log, 1, false);
    fixture_expect(fixture, 1, "");
    fixture_drain(fixture);
    assert_int_equal(fixture->disk->used_bytes, used - 2);

    /* A descriptor may outlive the process, so only the next one can let its file go. */
    fixture_restart(fixture);
    fixture_expect(fixture, 1, "");
    fixture_expect(fixture, 2, "a\n");
    log_remove_file(fixture->log, 2, false);
    fixture_drain(fixture);
    assert_false(fixture_exists(fixture, FIXTURE_PART("2.data")));
}

static void a_full_disk_refuses_an_append_and_nothing_more(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\n");
    fixture_append(fixture, 2, "x\n");
    log_commit(fixture->log, 2);

    uint64_t used = fixture->disk->used_bytes;
    struct batch batch = fixture_place(fixture, 1, "bbb\n");
    for (uint64_t room = 0; room < 84; room++) {
        fixture->disk->capacity_bytes = used + room;
        assert_int_equal(log_append(fixture->log, &batch, (const uint8_t *)"bbb\n"), -ENOSPC);
        assert_int_equal(fixture->disk->used_bytes, used);
    }
    log_checkpoint(fixture->log);
    log_remove_file(fixture->log, 2, false);
    fixture_drain(fixture);
    assert_int_equal(fixture->state->failure, 0);
    assert_int_equal(fixture->state->flushed, 2);
    assert_false(fixture->state->checkpointed);
    assert_false(fixture_exists(fixture, FIXTURE_PART("2.data")));

    fixture->disk->capacity_bytes = MIB;
    fixture_append(fixture, 1, "bbb\n");
    fixture_checkpoint(fixture);
    fixture_expect(fixture, 1, "a\nbbb\n");
}

static void collect_log(void *context, const char *name, uint32_t id)
{
    buffer_format(context, "%s=%u ", name, id);
}

static void logs_are_listed_by_id_and_removed_after_their_jobs(void **state)
{
    struct fixture *fixture = *state;
    struct disk *disk = &fixture->disk->disk;
    struct log *other;
    uint64_t syncs = fixture->disk->sync_count;
    assert_int_equal(
        log_open(fixture->store, "z.a", 36, &fixture->observer, &other, &fixture->problem), 0);
    assert_int_equal(fixture->disk->sync_count, syncs);
    assert_int_equal(disk->make_directory(disk, "/partitions/stray"), 0);
    assert_int_equal(disk->make_directory(disk, "/partitions/p.BAK"), 0);

    struct buffer names = {0};
    assert_int_equal(log_store_list(fixture->store, collect_log, &names), 0);
    assert_string_equal(names.data, "z.a=36 p=71 ");

    log_close(other);
    assert_int_equal(
        log_open(fixture->store, "z.a", 36, &fixture->observer, &other, &fixture->problem), -EBUSY);
    log_store_remove(fixture->store, "z.a", 36);
    fixture->change_count = 0;
    fixture_drain(fixture);
    assert_int_equal(fixture->change_count, 0);

    names.size = 0;
    assert_int_equal(log_store_list(fixture->store, collect_log, &names), 0);
    assert_string_equal(names.data, "p=71 ");
    buffer_free(&names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(nothing_at_or_above_hw_is_shown),
        FIXTURE_TEST(a_batch_must_continue_the_log),
        FIXTURE_TEST(the_common_calls_are_cheap),
        FIXTURE_TEST(calls_during_a_flush_share_the_next),
        FIXTURE_TEST(an_iterator_starts_only_at_a_batch_and_reads_ahead),
        FIXTURE_TEST(cold_bytes_are_fetched_by_a_worker),
        FIXTURE_TEST(producers_that_have_long_been_silent_take_no_room),
        FIXTURE_TEST(a_client_with_many_producers_crowds_out_only_its_own),
        FIXTURE_TEST(a_producer_that_has_ended_goes_unless_it_appends_again),
        FIXTURE_TEST(truncation_takes_back_files_producers_and_epochs),
        FIXTURE_TEST(scenario_4_an_empty_epoch_goes_though_no_record_does),
        FIXTURE_TEST(committed_bytes_are_saved_before_they_are_cut),
        FIXTURE_TEST(scenario_16_removed_batches_travel_without_payload),
        FIXTURE_TEST(a_kept_file_stays_until_it_is_let_go),
        FIXTURE_TEST(a_full_disk_refuses_an_append_and_nothing_more),
        FIXTURE_TEST(logs_are_listed_by_id_and_removed_after_their_jobs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
