/* The write-ahead ring, as a log's caller sees it. log_model_test.c has the random histories. */
#include "replication/log/inspect.h"
#include "replication/log/ring_file.h"
#include "tests/unit/log_fixture.h"

enum { RING_BYTES = 256 * KIB, RING_PAGES = RING_BYTES / RING_PAGE_BYTES, CROWD = 100 };

static int setup(void **state)
{
    struct fixture *fixture = fixture_new_with(
        &(struct fixture_options){.seed = 1, .descriptors_max = 16, .ring_bytes = RING_BYTES});
    fixture_checkpoint(fixture);
    *state = fixture;
    return 0;
}

#define RING_TEST(name) cmocka_unit_test_setup_teardown(name, setup, fixture_teardown)

/* Returns how many files it took a sync of. */
static uint64_t flush(struct fixture *fixture)
{
    uint64_t before = fixture->disk->sync_count;
    log_flush(fixture->log);
    fixture_drain(fixture);
    assert_int_equal(fixture->state->flushed, fixture->state->leo);
    return fixture->disk->sync_count - before;
}

static uint64_t commit(struct fixture *fixture, const char *text)
{
    fixture_append(fixture, 1, text);
    return flush(fixture);
}

static void expect_after_power_cut(struct fixture *fixture, const char *text)
{
    fixture_power_cut(fixture, POWER_CUT_DROP);
    assert_false(fixture->state->suspect);
    log_commit(fixture->log, fixture->state->leo);
    fixture_expect(fixture, 1, text);
}

static char *long_line(size_t size)
{
    return memory_format("%0*d\n", (int)size - 1, 7);
}

/* The position of that text in the ring, or -1. */
static int64_t find_in_ring(struct fixture *fixture, const char *text)
{
    struct slice ring = sim_disk_peek(fixture->disk, FIXTURE_RING);
    const uint8_t *found = memmem(ring.data, ring.size, text, strlen(text));
    return found ? found - ring.data : -1;
}

static void damage_ring_at(struct fixture *fixture, const char *text)
{
    assert_true(sim_disk_flip(fixture->disk, FIXTURE_RING, (uint64_t)find_in_ring(fixture, text)));
}

static void open_crowd(struct fixture *fixture, struct log **logs)
{
    for (uint32_t i = 0; i < CROWD; i++)
        assert_int_equal(log_open(fixture->store, "crowd", 1000 + i, &fixture->observer, &logs[i],
                                  &fixture->problem),
                         0);
    fixture_drain(fixture);
}

static void close_crowd(struct log **logs)
{
    for (size_t i = 0; i < CROWD; i++)
        log_close(logs[i]);
}

/* Leaves a record of another log in the ring, which it will never let go. */
static void hold_the_tail(struct fixture *fixture)
{
    struct log *other;
    assert_int_equal(
        log_open(fixture->store, "other", 1, &fixture->observer, &other, &fixture->problem), 0);
    fixture_drain(fixture);
    log_begin_epoch(other, 1);
    fixture_drain(fixture);
    log_close(other);
}

static void a_commit_to_many_files_is_one_sync(void **state)
{
    struct fixture *fixture = *state;
    for (uint64_t file = 1; file <= 50; file++)
        fixture_append(fixture, file, "line\n");
    assert_int_equal(flush(fixture), 1);
    expect_after_power_cut(fixture, "line\n");
    fixture_expect(fixture, 50, "line\n");
}

static void an_election_of_many_logs_is_one_sync(void **state)
{
    struct fixture *fixture = *state;
    struct log *logs[CROWD];
    open_crowd(fixture, logs);
    uint64_t before = fixture->disk->sync_count;
    for (size_t i = 0; i < CROWD; i++) {
        log_begin_epoch(logs[i], 5);
        assert_false(log_state(logs[i])->appendable);
    }
    fixture_drain(fixture);
    assert_int_equal(fixture->disk->sync_count - before, 1);
    assert_true(log_state(logs[CROWD - 1])->appendable);

    close_crowd(logs);
    before = fixture->disk->sync_count;
    fixture_power_cut(fixture, POWER_CUT_DROP);
    open_crowd(fixture, logs);
    assert_in_range(fixture->disk->sync_count - before, 1, CROWD / 4);
    for (size_t i = 0; i < CROWD; i++) {
        assert_true(log_state(logs[i])->appendable);
        assert_int_equal(epoch_cache_latest(log_epochs(logs[i])), 5);
    }
    close_crowd(logs);
}

static void checkpoints_that_share_a_sync_are_durable(void **state)
{
    struct fixture *fixture = *state;
    struct log *logs[CROWD];
    open_crowd(fixture, logs);
    for (size_t i = 0; i < CROWD; i++)
        log_begin_epoch(logs[i], 0);
    fixture_drain(fixture);

    uint64_t before = fixture->disk->sync_count;
    for (size_t i = 0; i < CROWD; i++) {
        struct batch batch = fixture_place(fixture, 1, "a\n");
        assert_int_equal(log_append(logs[i], &batch, (const uint8_t *)"a\n"), 0);
        log_commit(logs[i], 1);
        log_checkpoint(logs[i]);
    }
    fixture_drain(fixture);
    assert_in_range(fixture->disk->sync_count - before, 1, CROWD / 2);

    close_crowd(logs);
    fixture_power_cut(fixture, POWER_CUT_DROP);
    fixture_expect_stored(fixture, "/partitions/crowd.uj/leader-epoch-checkpoint", "0\n1\n0 0\n");
    open_crowd(fixture, logs);
    for (size_t i = 0; i < CROWD; i++)
        assert_int_equal(log_file_state(logs[i], 1).size, 2);
    close_crowd(logs);
}

static bool never_pays(struct disk *disk, int fd, size_t sync_count)
{
    (void)disk, (void)fd, (void)sync_count;
    return false;
}

static uint64_t checkpoint_many_files(struct fixture *fixture)
{
    for (uint64_t file = 1; file <= 30; file++)
        fixture_append(fixture, file, "line\n");
    uint64_t before = fixture->disk->sync_count;
    fixture_checkpoint(fixture);
    return fixture->disk->sync_count - before;
}

static void many_files_share_a_sync_only_if_that_pays(void **state)
{
    struct fixture *fixture = *state;
    assert_in_range(checkpoint_many_files(fixture), 1, 5);
    fixture->disk->disk.sync_all_pays = never_pays;
    assert_true(checkpoint_many_files(fixture) > 30);
    expect_after_power_cut(fixture, "line\nline\n");
}

static void a_replay_of_a_few_files_shares_a_sync(void **state)
{
    struct fixture *fixture = *state;
    for (uint64_t file = 1; file <= 30; file++)
        fixture_append(fixture, file, "line\n");
    flush(fixture);
    uint64_t before = fixture->disk->sync_count;
    expect_after_power_cut(fixture, "line\n");
    assert_in_range(fixture->disk->sync_count - before, 1, 15);
}

static void a_large_batch_is_not_written_twice(void **state)
{
    struct fixture *fixture = *state;
    char *line = long_line(RING_BYTES / 4), *all = memory_format("a\n%sb\nc\n", line);
    commit(fixture, "a\n");
    fixture_append(fixture, 1, line);
    commit(fixture, "b\n");
    assert_int_equal(find_in_ring(fixture, "0000000000"), -1);
    assert_int_equal(commit(fixture, "c\n"), 1);
    expect_after_power_cut(fixture, all);
    free(all);
    free(line);
}

static void the_ring_vouches_for_nothing_that_it_lacks(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\n");
    fixture_append(fixture, 1, "b\n");
    fixture_kill(fixture);

    /* The ring records the epoch, and so the end of the log, before the first flush has run. */
    assert_int_equal(fixture_try_open(fixture), 0);
    struct job *first_flush = fixture->workers.submitted;
    fixture->workers.submitted = NULL;
    log_begin_epoch(fixture->log, 1);
    fixture_drain(fixture);
    assert_true(fixture->state->flushed < 2);

    fixture->workers.submitted = first_flush;
    fixture_drain(fixture);
    assert_int_equal(fixture->state->flushed, 2);
}

static void the_ring_wraps(void **state)
{
    struct fixture *fixture = *state;
    struct buffer all = {0};
    uint64_t syncs = 0;
    for (int i = 0; i < 5 * RING_PAGES; i++) {
        size_t at = all.size;
        buffer_format(&all, "%d\n", i);
        syncs += commit(fixture, (char *)all.data + at);
    }
    assert_in_range(syncs, 5 * RING_PAGES, 6 * RING_PAGES);
    assert_int_equal(sim_disk_peek(fixture->disk, FIXTURE_RING).size, RING_BYTES);
    expect_after_power_cut(fixture, (char *)all.data);
    buffer_free(&all);
}

static void a_full_ring_stops_neither_commits_nor_elections(void **state)
{
    struct fixture *fixture = *state;
    hold_the_tail(fixture);
    for (int i = 0; i < 2 * RING_PAGES; i++)
        commit(fixture, "a\n");
    assert_true(commit(fixture, "a\n") > 1);

    assert_int_equal(log_truncate(fixture->log, 1, false), 0);
    fixture_begin_epoch(fixture, 1);
    assert_int_equal(commit(fixture, "b\n"), 1);
    expect_after_power_cut(fixture, "a\nb\n");
}

static void a_truncation_voids_what_the_ring_holds(void **state)
{
    struct fixture *fixture = *state;
    hold_the_tail(fixture);
    commit(fixture, "a\n");
    commit(fixture, "b\n");
    assert_int_equal(log_truncate(fixture->log, 1, false), 0);
    fixture_drain(fixture);
    expect_after_power_cut(fixture, "a\n");
}

static void a_torn_end_is_no_damage(void **state)
{
    struct fixture *fixture = *state;
    char *line = long_line((size_t)3 * RING_PAGE_BYTES);
    commit(fixture, "first\n");
    commit(fixture, line);
    damage_ring_at(fixture, "0000000000");
    expect_after_power_cut(fixture, "first\n");
    assert_int_equal(fixture->problem_count, 0);

    /* The rest of that write is not taken for a part of the next. */
    commit(fixture, "second\n");
    expect_after_power_cut(fixture, "first\nsecond\n");
    free(line);
}

static void a_write_leaves_earlier_pages_alone(void **state)
{
    struct fixture *fixture = *state;
    commit(fixture, "first\n");
    commit(fixture, "second\n");
    assert_int_equal(find_in_ring(fixture, "second") / RING_PAGE_BYTES,
                     find_in_ring(fixture, "first") / RING_PAGE_BYTES + 1);
}

static void a_bad_record_before_a_good_one_makes_the_log_suspect(void **state)
{
    struct fixture *fixture = *state;
    commit(fixture, "first\n");
    commit(fixture, "second\n");
    commit(fixture, "third\n");
    damage_ring_at(fixture, "second");
    fixture_power_cut(fixture, POWER_CUT_DROP);
    assert_true(fixture->state->suspect);
    assert_int_equal(fixture->state->leo, 1);
    assert_non_null(strstr(fixture->problem.cause, "ring is damaged"));

    fixture_power_cut(fixture, POWER_CUT_DROP);
    assert_true(fixture->state->suspect);
    assert_int_equal(fixture->problem_count, 1);
}

static void a_missing_ring_makes_the_log_suspect_if_it_was_needed(void **state)
{
    struct fixture *fixture = *state;
    fixture_kill(fixture);
    fixture_delete(fixture, FIXTURE_RING);
    fixture_open(fixture);
    assert_false(fixture->state->suspect);

    fixture_kill(fixture);
    fixture_delete(fixture, FIXTURE_RING);
    fixture->expects_ring = true;
    fixture_open(fixture);
    assert_true(fixture->state->suspect);
}

static void the_ring_of_another_node_counts_as_missing(void **state)
{
    struct fixture *fixture = *state;
    commit(fixture, "theirs\n");
    fixture->storage_id++;
    fixture->expects_ring = true;
    fixture_power_cut(fixture, POWER_CUT_DROP);
    assert_true(fixture->state->suspect);
    assert_int_equal(fixture->state->leo, 0);

    assert_int_equal(log_clear_suspect(fixture->log), 0);
    fixture_begin_epoch(fixture, 1);
    commit(fixture, "ours\n");
    expect_after_power_cut(fixture, "ours\n");
}

static void a_failed_write_leaves_the_commit_to_the_files(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\n");
    log_flush(fixture->log);
    log_store_step(fixture->store);
    fixture->disk->faults.sync = 100;
    assert_true(sim_workers_run(&fixture->workers));
    fixture->disk->faults.sync = 0;
    assert_true(sim_workers_finish(&fixture->workers));
    assert_int_equal(fixture->state->flushed, 0);
    assert_non_null(strstr(fixture->problem.cause, "write-ahead ring"));

    fixture_drain(fixture);
    assert_int_equal(fixture->state->flushed, 1);
    assert_int_equal(commit(fixture, "b\n"), 1);
    expect_after_power_cut(fixture, "a\nb\n");
}

static int (*sound_sync)(struct disk *disk, int fd);

static int fail_one_sync(struct disk *disk, int fd)
{
    (void)fd;
    disk->sync = sound_sync;
    return -EIO;
}

static void a_log_whose_files_fail_gets_its_batches_back(void **state)
{
    struct fixture *fixture = *state;
    commit(fixture, "a\n");
    sound_sync = fixture->disk->disk.sync;
    fixture->disk->disk.sync = fail_one_sync;
    log_checkpoint(fixture->log);
    fixture_drain(fixture);
    assert_int_equal(fixture->state->failure, -EIO);
    log_close(fixture->log);
    fixture_overwrite(fixture, FIXTURE_PART("1.data"), slice_of("??")); /* The kernel drops it. */
    fixture_open(fixture);
    expect_after_power_cut(fixture, "a\n");
}

static void a_full_disk_does_without_a_ring(void **state)
{
    struct fixture *fixture = *state;
    fixture_kill(fixture);
    fixture_delete(fixture, FIXTURE_RING);
    fixture->disk->capacity_bytes = fixture->disk->used_bytes + RING_BYTES / 2;
    fixture_open(fixture);
    assert_int_equal(fixture->problem.code, -ENOSPC);
    assert_false(fixture_exists(fixture, FIXTURE_RING));
    commit(fixture, "a\n");
    expect_after_power_cut(fixture, "a\n");
}

static void a_removed_file_does_not_come_back(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 2, "gone\n");
    commit(fixture, "a\n");
    log_remove_file(fixture->log, 2, false);
    fixture_drain(fixture);
    assert_false(fixture_exists(fixture, FIXTURE_PART("2.data")));
    expect_after_power_cut(fixture, "a\n");
    assert_false(fixture_exists(fixture, FIXTURE_PART("2.data")));
}

static void a_log_that_is_made_again_starts_empty(void **state)
{
    struct fixture *fixture = *state;
    hold_the_tail(fixture);
    commit(fixture, "old\n");
    log_close(fixture->log);
    log_store_remove(fixture->store, "p", FIXTURE_ID);
    sim_workers_drain(&fixture->workers);
    fixture_open(fixture);
    assert_true(fixture->state->created);
    expect_after_power_cut(fixture, "");
}

static void a_ring_from_an_earlier_copy_overwrites_nothing(void **state)
{
    struct fixture *fixture = *state;
    commit(fixture, "old\n");
    struct slice ring = sim_disk_peek(fixture->disk, FIXTURE_RING);
    void *copy = memory_copy(ring.data, ring.size);
    assert_int_equal(log_truncate(fixture->log, 0, false), 0);
    fixture_begin_epoch(fixture, 1);
    commit(fixture, "new\n");

    fixture_kill(fixture);
    fixture_overwrite(fixture, FIXTURE_RING, (struct slice){copy, RING_BYTES});
    fixture_open(fixture);
    expect_after_power_cut(fixture, "new\n");
    free(copy);
}

static void on_batch(void *context, const struct inspected_batch *batch)
{
    buffer_format(context, "%.*s", (int)batch->payload.size, (const char *)batch->payload.data);
}

static void on_damage(void *context, const struct problem *problem)
{
    buffer_format(context, "[%s]", problem->cause);
}

static void expect_inspection(struct fixture *fixture, const char *expected)
{
    struct buffer text = {0};
    struct inspected_log summary;
    struct inspector inspector = {&text, on_batch, on_damage, fixture->storage_id};
    assert_int_equal(inspect_log(&fixture->disk->disk, "/partitions", "p", FIXTURE_ID, &inspector,
                                 &summary, &fixture->problem),
                     0);
    assert_string_equal(text.data, expected);
    buffer_free(&text);
}

static void an_inspection_sees_what_only_the_ring_has(void **state)
{
    struct fixture *fixture = *state;
    for (int round = 0; round < 20; round++) {
        assert_int_equal(log_truncate(fixture->log, 0, false), 0);
        fixture_begin_epoch(fixture, 1 + round);
        commit(fixture, "first\n");
        commit(fixture, "second\n");
        commit(fixture, "third\n");
        fixture_kill(fixture);
        sim_disk_power_cut(fixture->disk, round ? POWER_CUT_RANDOM : POWER_CUT_DROP);
        expect_inspection(fixture, "first\nsecond\nthird\n");
        fixture_open(fixture);
    }
}

static void an_inspection_reports_a_damaged_ring(void **state)
{
    struct fixture *fixture = *state;
    commit(fixture, "first\n");
    commit(fixture, "second\n");
    damage_ring_at(fixture, "first");
    expect_inspection(fixture, "[/ring is damaged]first\nsecond\n");
}

static void an_inspection_takes_no_line_from_the_ring_of_another_node(void **state)
{
    struct fixture *fixture = *state;
    commit(fixture, "theirs\n");
    fixture_kill(fixture);
    sim_disk_power_cut(fixture->disk, POWER_CUT_DROP);
    fixture->storage_id++;
    expect_inspection(fixture, "[/ring is not this node's]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RING_TEST(a_commit_to_many_files_is_one_sync),
        RING_TEST(an_election_of_many_logs_is_one_sync),
        RING_TEST(checkpoints_that_share_a_sync_are_durable),
        RING_TEST(many_files_share_a_sync_only_if_that_pays),
        RING_TEST(a_replay_of_a_few_files_shares_a_sync),
        RING_TEST(a_large_batch_is_not_written_twice),
        RING_TEST(the_ring_vouches_for_nothing_that_it_lacks),
        RING_TEST(the_ring_wraps),
        RING_TEST(a_full_ring_stops_neither_commits_nor_elections),
        RING_TEST(a_truncation_voids_what_the_ring_holds),
        RING_TEST(a_torn_end_is_no_damage),
        RING_TEST(a_write_leaves_earlier_pages_alone),
        RING_TEST(a_bad_record_before_a_good_one_makes_the_log_suspect),
        RING_TEST(a_missing_ring_makes_the_log_suspect_if_it_was_needed),
        RING_TEST(the_ring_of_another_node_counts_as_missing),
        RING_TEST(a_failed_write_leaves_the_commit_to_the_files),
        RING_TEST(a_log_whose_files_fail_gets_its_batches_back),
        RING_TEST(a_full_disk_does_without_a_ring),
        RING_TEST(a_removed_file_does_not_come_back),
        RING_TEST(a_log_that_is_made_again_starts_empty),
        RING_TEST(a_ring_from_an_earlier_copy_overwrites_nothing),
        RING_TEST(an_inspection_sees_what_only_the_ring_has),
        RING_TEST(an_inspection_reports_a_damaged_ring),
        RING_TEST(an_inspection_takes_no_line_from_the_ring_of_another_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
