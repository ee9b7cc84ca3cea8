/* The journal gives back what removed files took, and stays a log that can be copied and mended. */
#include "replication/log/batch_merger.h"
#include "replication/log/entry.h"
#include "replication/log/inspect.h"
#include "tests/unit/log_fixture.h"

enum { SEGMENT_ENTRIES = 16, OLD_FILE = 1, BIG_FILE = 2, PRODUCERS = 3 };

static void append_from(struct fixture *fixture, node_id producer, uint64_t file, const char *text)
{
    struct batch batch = fixture_place(fixture, file, text);
    batch.producer = producer;
    assert_int_equal(log_append(fixture->log, &batch, (const uint8_t *)text), 0);
}

/* Offsets 0 and 51 are the old file's, and the other hundred are the big one's. A batch's sequence
 * and time are its offset plus one. */
static struct fixture *interleaved(uint64_t seed)
{
    struct fixture *fixture = fixture_new(seed, SEGMENT_ENTRIES, 8);
    for (uint32_t offset = 0; offset < 102; offset++)
        append_from(fixture, 1 + offset % PRODUCERS, offset % 51 ? BIG_FILE : OLD_FILE, "a\n");
    fixture_checkpoint(fixture);
    return fixture;
}

static void remove_big_file(struct fixture *fixture)
{
    log_remove_file(fixture->log, BIG_FILE, false);
    fixture_drain(fixture);
}

static struct fixture *merged(void)
{
    struct fixture *fixture = interleaved(1);
    remove_big_file(fixture);
    return fixture;
}

struct usage {
    size_t entry_count, tombstone_count;
};

static struct usage usage_of(struct fixture *fixture)
{
    struct usage usage = {0};
    struct buffer paths = {0};
    sim_disk_paths(fixture->disk, &paths);
    for (size_t at = 0; at < paths.size; at += strlen((char *)paths.data + at) + 1) {
        const char *path = (char *)paths.data + at;
        size_t size = sim_disk_peek(fixture->disk, path).size;
        usage.entry_count += strstr(path, "journal") ? size / ENTRY_BYTES : 0;
        usage.tombstone_count += strstr(path, ".removed") != NULL;
    }
    buffer_free(&paths);
    return usage;
}

struct seen {
    uint64_t next_offset;
    struct fixture *to_merge; /* As soon as the first batch is seen. */
};

static void follow(void *context, const struct inspected_batch *inspected)
{
    struct seen *seen = context;
    assert_int_equal(inspected->batch.base_offset, seen->next_offset);
    if (seen->to_merge && seen->next_offset == 0)
        remove_big_file(seen->to_merge);
    seen->next_offset = batch_end(&inspected->batch);
}

static void refuse_damage(void *context, const struct problem *problem)
{
    (void)context;
    fail_msg("%s", problem->cause);
}

static void expect_sound_dump(struct fixture *fixture, struct fixture *to_merge)
{
    struct seen seen = {0, to_merge};
    struct inspected_log summary;
    assert_int_equal(inspect_log(&fixture->disk->disk, "/partitions", "p", FIXTURE_ID,
                                 &(struct inspector){&seen, follow, refuse_damage, 0}, &summary,
                                 &fixture->problem),
                     0);
    assert_false(summary.interrupted);
    assert_int_equal(seen.next_offset, 102);
}

static void expect_whole(struct fixture *fixture)
{
    assert_false(fixture->state->suspect);
    assert_int_equal(fixture->state->leo, 102);
    assert_int_equal(fixture->state->hw, 102);
    fixture_expect(fixture, OLD_FILE, "a\na\n");
    for (node_id producer = 1; producer <= PRODUCERS; producer++)
        assert_int_equal(log_last_sequence(fixture->log, producer), 99 + producer);
    expect_sound_dump(fixture, NULL);
}

/* Copies batches until `to` has reached `offset`. */
static void feed(struct fixture *from, struct fixture *to, uint64_t offset)
{
    struct log_iterator *iterator = log_iterator_open(from->log, to->state->leo);
    while (to->state->leo < offset) {
        struct batch batch;
        struct slice payload;
        struct damage damage;
        assert_int_equal(log_iterator_next(iterator, true, &batch, &payload, &damage), 0);
        assert_int_equal(log_append(to->log, &batch, payload.data), 0);
    }
    log_iterator_close(iterator);
}

static void merging_keeps_each_producers_last_batch(void **state)
{
    (void)state;
    static const node_id producers[] = {1, 2, 1, 2, 2, 1, 1};
    struct batch_merger merger = {0};
    struct batch batch = {.record_count = 1, .length = 1, .flags = BATCH_REMOVED};
    for (; batch.base_offset < COUNT_OF(producers); batch.base_offset++) {
        batch.producer = producers[batch.base_offset];
        batch.sequence = batch.base_offset;
        assert_true(batch_merger_add(&merger, &batch));
    }
    assert_int_equal(merger.count, 2);
    assert_int_equal(merger.batches[0].record_count, 5);
    assert_int_equal(merger.batches[0].sequence, 4);
    assert_int_equal(merger.batches[1].base_offset, 5);
    assert_int_equal(merger.batches[1].sequence, 6);

    struct batch strangers[] = {batch, batch, batch};
    strangers[0].epoch++;
    strangers[1].base_offset++;
    strangers[2].record_count = UINT32_MAX - 6;
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        assert_false(batch_merger_add(&merger, &strangers[i]));
}

static void the_disk_stays_level_while_files_pass_through(void **state)
{
    (void)state;
    enum { FILES = 300, BATCHES = 100, SMALL_EVERY = 30 };
    struct fixture *fixture = fixture_new(1, 4096, 8);
    for (uint64_t file = BIG_FILE; file < FILES; file++) {
        for (uint32_t i = 0; i < BATCHES; i++) {
            bool small = file % SMALL_EVERY == BIG_FILE && i == BATCHES / 2;
            append_from(fixture, 1 + i % PRODUCERS, small ? OLD_FILE : file, "a\n");
        }
        log_commit(fixture->log, fixture->state->leo);
        log_remove_file(fixture->log, file - 1 == OLD_FILE ? 0 : file - 1, false);
        fixture_drain(fixture);

        /* The live file; and the old one's batches, each with a run after it. */
        struct usage usage = usage_of(fixture);
        assert_in_range(usage.entry_count, 0,
                        BATCHES + (1 + FILES / SMALL_EVERY) * (1 + PRODUCERS));
        assert_int_equal(usage.tombstone_count, 0);
    }
    assert_int_equal(log_file_state(fixture->log, OLD_FILE).size, 2 * FILES / SMALL_EVERY);
    assert_int_equal(fixture->problem_count, 0);
    fixture_free(fixture);
}

static void a_little_waste_rewrites_nothing(void **state)
{
    (void)state;
    struct fixture *fixture = interleaved(1);
    log_remove_file(fixture->log, OLD_FILE, false);
    fixture_drain(fixture);
    assert_true(fixture_exists(fixture, FIRST_SEGMENT));
    fixture_free(fixture);
}

static void what_cannot_be_merged_is_rewritten_once(void **state)
{
    (void)state;
    struct fixture *fixture = fixture_new(1, 256, 8);
    for (uint64_t i = 0; i < 100; i++)
        fixture_append(fixture, i % 2 ? BIG_FILE : OLD_FILE, "a\n");
    fixture_checkpoint(fixture);
    remove_big_file(fixture);
    fixture_restart(fixture);
    assert_true(fixture_exists(fixture, FIXTURE_PART("00000000000000000000-1.journal")));
    assert_int_equal(usage_of(fixture).tombstone_count, 0);
    fixture_free(fixture);
}

static void a_file_that_is_still_open_is_not_merged(void **state)
{
    (void)state;
    struct fixture *fixture = interleaved(1);
    log_remove_file(fixture->log, BIG_FILE, true);
    fixture_drain(fixture);
    assert_int_equal(usage_of(fixture).entry_count, 102);
    remove_big_file(fixture);
    assert_in_range(usage_of(fixture).entry_count, 0, 11);
    fixture_free(fixture);
}

/* Returns whether the merge came as far as the crash. */
static bool crash_while_merging(uint64_t calls, int variant)
{
    struct fixture *fixture = interleaved(calls * 16 + (uint64_t)variant);
    fixture_restart(fixture); /* Makes HW durable even without the checkpoint. */
    sim_disk_crash_after(fixture->disk, calls);
    remove_big_file(fixture);
    bool crashed = fixture->disk->dead;
    fixture_kill(fixture);
    if (variant > 1)
        sim_disk_power_cut(fixture->disk, variant < 4 ? POWER_CUT_DROP : POWER_CUT_RANDOM);
    expect_sound_dump(fixture, NULL);
    if (variant % 2)
        fixture_delete(fixture, FIXTURE_PART("checkpoint"));

    fixture_open(fixture);
    expect_whole(fixture);
    remove_big_file(fixture);
    assert_in_range(usage_of(fixture).entry_count, 0, 20);
    fixture_power_cut(fixture, POWER_CUT_RANDOM);
    expect_whole(fixture);
    fixture_free(fixture);
    return crashed;
}

static void a_crash_at_any_disk_call_loses_nothing(void **state)
{
    (void)state;
    for (int variant = 0; variant < 10; variant++) {
        uint64_t calls = 0;
        while (crash_while_merging(calls, variant))
            calls++;
        assert_true(calls > 50);
    }
}

static void a_full_disk_only_puts_merging_off(void **state)
{
    (void)state;
    struct fixture *fixture = interleaved(1);
    fixture->disk->capacity_bytes = 0;
    remove_big_file(fixture);
    assert_int_equal(fixture->problem.code, -ENOSPC);
    assert_int_equal(fixture->state->failure, 0);
    expect_whole(fixture);

    fixture->disk->capacity_bytes = UINT32_MAX;
    log_remove_file(fixture->log, OLD_FILE, false);
    fixture_drain(fixture);
    assert_in_range(usage_of(fixture).entry_count, 0, 2 * PRODUCERS);
    fixture_free(fixture);
}

static void a_follower_catches_up_from_any_offset(void **state)
{
    (void)state;
    struct fixture *before = interleaved(1), *leader = merged();
    for (uint64_t offset = 0; offset < 102; offset++) {
        struct fixture *follower = fixture_new(1, SEGMENT_ENTRIES, 8);
        feed(before, follower, offset);
        log_remove_file(follower->log, BIG_FILE, false);
        feed(leader, follower, 102);
        fixture_checkpoint(follower);
        fixture_restart(follower);
        expect_whole(follower);
        fixture_free(follower);
    }
    fixture_free(leader);
    fixture_free(before);
}

static void an_iterator_and_a_dump_read_on_across_a_merge(void **state)
{
    (void)state;
    struct fixture *fixture = interleaved(1);
    struct log_iterator *iterator = log_iterator_open(fixture->log, 2);
    struct batch batch;
    struct damage damage;
    assert_int_equal(log_iterator_next(iterator, true, &batch, NULL, &damage), 0);
    expect_sound_dump(fixture, fixture);
    assert_int_equal(log_iterator_next(iterator, true, &batch, NULL, &damage), 0);
    assert_int_equal(batch.base_offset, 3);
    assert_int_equal(batch.flags, BATCH_REMOVED | BATCH_MERGED);
    log_iterator_close(iterator);
    fixture_free(fixture);
}

static void a_cut_inside_a_merged_batch_takes_all_of_it(void **state)
{
    (void)state;
    struct fixture *fixture = merged();
    assert_int_equal(log_truncate(fixture->log, 30, false), 0);
    fixture_restart(fixture);
    assert_int_equal(fixture->state->leo, 1);
    assert_false(fixture->state->suspect);
    fixture_expect(fixture, OLD_FILE, "a\n");
    fixture_expect_stored(fixture, "/lost+found/p.1z/1-1.1-app_log__", "a\n");
    fixture_free(fixture);
}

/* Returns how many copies it took. */
static size_t mend_from(struct fixture *fixture, struct fixture *peer, bool peer_merges)
{
    size_t count = 0;
    struct batch batch;
    struct damage damage;
    for (struct log_walk walk = {0}; walk.offset < 102;) {
        if (log_walk_next(fixture->log, &walk, true, &batch, &damage) == 0)
            continue;
        struct log_walk at = {.offset = damage.offset};
        assert_int_equal(peer_merges ? log_copy_entry(peer->log, at.offset, true, &batch, &damage)
                                     : log_walk_next(peer->log, &at, true, &batch, &damage),
                         0);
        int rc = log_repair_entry(fixture->log, &batch);
        fixture_drain(fixture);
        if (rc == -EAGAIN) /* A file that is still open first needs its tombstone. */
            rc = log_repair_entry(fixture->log, &batch);
        assert_int_equal(rc, 0);
        fixture_drain(fixture);
        count++;
    }
    assert_int_equal(log_clear_suspect(fixture->log), 0);
    fixture_kill(fixture);
    fixture_delete(fixture, FIXTURE_PART("checkpoint"));
    fixture_open(fixture);
    expect_whole(fixture);
    fixture_free(peer);
    fixture_free(fixture);
    return count;
}

static struct fixture *without(struct fixture *fixture, const char *segment)
{
    fixture_kill(fixture);
    fixture_delete(fixture, segment);
    fixture_open(fixture);
    return fixture;
}

static void a_segment_is_mended_from_a_peer_that_has_merged_more(void **state)
{
    (void)state;
    struct fixture *fixture = without(interleaved(1), FIRST_SEGMENT);
    log_remove_file(fixture->log, BIG_FILE, true);
    fixture_drain(fixture);
    assert_int_equal(mend_from(fixture, merged(), true), 2);
}

static void a_segment_is_mended_from_a_peer_that_has_merged_less(void **state)
{
    (void)state;
    const char *segment = FIXTURE_PART("00000000000000000000-1.journal");
    assert_int_equal(mend_from(without(merged(), segment), interleaved(1), false), 64);

    /* One that knows of the removal merges as it answers. */
    struct fixture *peer = interleaved(1);
    log_remove_file(peer->log, BIG_FILE, true);
    assert_in_range(mend_from(without(merged(), segment), peer, true), 2, 8);
}

static void a_damaged_entry_keeps_its_place_in_a_merge(void **state)
{
    (void)state;
    struct fixture *fixture = interleaved(1);
    sim_disk_flip(fixture->disk, FIRST_SEGMENT, 5 * ENTRY_BYTES);
    remove_big_file(fixture);
    assert_int_equal(fixture->problem.code, -EBADMSG);
    assert_in_range(usage_of(fixture).entry_count, 0, 20);
    assert_int_equal(mend_from(fixture, merged(), true), 1);
}

/* As after a read that failed only once. */
static void a_repair_that_a_merge_has_overtaken_succeeds(void **state)
{
    (void)state;
    struct fixture *fixture = interleaved(1);
    struct batch batch;
    struct damage damage;
    assert_int_equal(log_copy_entry(fixture->log, 5, true, &batch, &damage), 0);
    remove_big_file(fixture);
    assert_int_equal(log_repair_entry(fixture->log, &batch), 0);
    expect_whole(fixture);
    fixture_free(fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merging_keeps_each_producers_last_batch),
        cmocka_unit_test(the_disk_stays_level_while_files_pass_through),
        cmocka_unit_test(a_little_waste_rewrites_nothing),
        cmocka_unit_test(what_cannot_be_merged_is_rewritten_once),
        cmocka_unit_test(a_file_that_is_still_open_is_not_merged),
        cmocka_unit_test(a_crash_at_any_disk_call_loses_nothing),
        cmocka_unit_test(a_full_disk_only_puts_merging_off),
        cmocka_unit_test(a_follower_catches_up_from_any_offset),
        cmocka_unit_test(an_iterator_and_a_dump_read_on_across_a_merge),
        cmocka_unit_test(a_cut_inside_a_merged_batch_takes_all_of_it),
        cmocka_unit_test(a_segment_is_mended_from_a_peer_that_has_merged_more),
        cmocka_unit_test(a_segment_is_mended_from_a_peer_that_has_merged_less),
        cmocka_unit_test(a_damaged_entry_keeps_its_place_in_a_merge),
        cmocka_unit_test(a_repair_that_a_merge_has_overtaken_succeeds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
