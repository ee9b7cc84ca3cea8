/* Damage is found, never served, and mended only by a copy that fits. */
#include "replication/log/data.h"
#include "replication/log/inspect.h"
#include "tests/unit/log_fixture.h"

#define DATA FIXTURE_PART("1.data")

/* The caller frees it. */
static char *long_text(size_t size)
{
    char *text = memory_zeroed(size + 1);
    for (size_t i = 0; i < size; i++)
        text[i] = (char)(i % 100 == 99 ? '\n' : 'a' + i % 23);
    return text;
}

static struct damage read_damage(struct fixture *fixture, uint64_t position)
{
    struct slice bytes;
    struct damage damage;
    assert_int_equal(log_read(fixture->log, 1, position, MIB, true, &bytes, &damage), -EBADMSG);
    assert_int_equal(bytes.size, 0);
    assert_int_equal(damage.kind, DAMAGE_BLOCK);
    return damage;
}

static int next_at(struct fixture *fixture, uint64_t offset, struct damage *damage)
{
    struct batch batch;
    struct slice payload;
    struct log_iterator *iterator = log_iterator_open(fixture->log, offset);
    int rc = log_iterator_next(iterator, true, &batch, &payload, damage);
    log_iterator_close(iterator);
    return rc;
}

static int repair(struct fixture *fixture, struct damage damage, const char *text, bool trusted)
{
    struct slice copy = {(const uint8_t *)text + damage.position, damage.length};
    return log_repair_block(fixture->log, &damage, copy, trusted);
}

static void ignore_batch(void *context, const struct inspected_batch *inspected)
{
    (void)context;
    (void)inspected;
}

static void count_damage(void *context, const struct problem *problem)
{
    assert_non_null(strstr(problem->cause, FIXTURE_LOG_DIR));
    ++*(uint32_t *)context;
}

static uint32_t inspect(struct fixture *fixture)
{
    uint32_t count = 0;
    struct inspected_log summary;
    assert_int_equal(inspect_log(&fixture->disk->disk, "/partitions", "p", FIXTURE_ID,
                                 &(struct inspector){&count, ignore_batch, count_damage, 0},
                                 &summary, &fixture->problem),
                     0);
    return count;
}

static void scenario_19_a_flipped_bit_is_mended_and_deletes_nothing(void **state)
{
    struct fixture *fixture = *state;
    char *text = long_text(3 * BLOCK_BYTES + 10);
    fixture_append(fixture, 1, text);
    fixture_checkpoint(fixture);

    for (uint64_t block = 0; block < 4; block++) {
        sim_disk_flip(fixture->disk, DATA, block * BLOCK_BYTES + 5);
        fixture_restart(fixture);
        assert_int_equal(inspect(fixture), 1);
        struct damage damage = read_damage(fixture, 0);
        assert_int_equal(damage.position, block * BLOCK_BYTES);
        assert_int_equal(damage.length, block < 3 ? BLOCK_BYTES : 10);

        text[damage.position + 1] ^= 1;
        assert_int_equal(repair(fixture, damage, text, false), -EBADMSG);
        text[damage.position + 1] ^= 1;
        assert_int_equal(repair(fixture, damage, text, false), 0);
        fixture_drain(fixture);
        fixture_power_cut(fixture, POWER_CUT_DROP);
        fixture_expect(fixture, 1, text);
    }
    assert_int_equal(inspect(fixture), 0);
    free(text);
}

static void only_a_trusted_copy_overrules_both_bytes_and_checksum(void **state)
{
    struct fixture *fixture = *state;
    char *text = long_text(BLOCK_BYTES);
    fixture_append(fixture, 1, text);
    fixture_checkpoint(fixture);

    sim_disk_flip(fixture->disk, FIXTURE_PART("1.sums"), 0);
    assert_int_equal(inspect(fixture), 1);
    assert_int_equal(repair(fixture, read_damage(fixture, 0), text, false), 0);
    fixture_expect(fixture, 1, text);

    sim_disk_flip(fixture->disk, FIXTURE_PART("1.sums"), 0);
    sim_disk_flip(fixture->disk, DATA, 0);
    assert_int_equal(repair(fixture, read_damage(fixture, 0), text, false), -EBADMSG);
    assert_int_equal(repair(fixture, read_damage(fixture, 0), text, true), 0);
    fixture_drain(fixture);
    fixture_power_cut(fixture, POWER_CUT_DROP);
    fixture_expect(fixture, 1, text);
    free(text);
}

static void a_repair_still_fits_after_the_file_has_grown(void **state)
{
    struct fixture *fixture = *state;
    fixture_append(fixture, 1, "a\n");
    log_commit(fixture->log, 1);
    sim_disk_flip(fixture->disk, DATA, 0);
    struct damage damage = read_damage(fixture, 0);

    fixture_append(fixture, 1, "b\n");
    log_commit(fixture->log, 2);
    assert_int_equal(repair(fixture, damage, "a\n", false), 0);
    fixture_expect(fixture, 1, "a\nb\n");
}

static void a_missing_data_file_is_damage_and_no_removal(void **state)
{
    struct fixture *fixture = *state;
    char *text = long_text(BATCH_BYTES_MAX);
    fixture_append(fixture, 1, "\n");
    fixture_append(fixture, 1, text);
    fixture_checkpoint(fixture);
    char *whole = memory_format("\n%s", text);
    fixture_kill(fixture);
    fixture_delete(fixture, DATA);

    fixture_open(fixture);
    assert_true(fixture->state->suspect);
    assert_non_null(strstr(fixture->problem.cause, "1.data"));
    struct damage damage;
    int repairs = 0;
    for (; next_at(fixture, 1, &damage) == -EBADMSG; repairs++)
        assert_int_equal(repair(fixture, damage, whole, false), 0);
    assert_int_equal(repairs, 3);
    fixture_expect(fixture, 1, whole);
    free(whole);
    free(text);
}

static void a_damaged_entry_takes_only_the_batch_that_was_there(void **state)
{
    struct fixture *fixture = *state;
    struct batch batches[9];
    for (size_t i = 0; i < COUNT_OF(batches); i++)
        batches[i] = fixture_append(fixture, 1, "a\nb\n");
    fixture_checkpoint(fixture);
    sim_disk_flip(fixture->disk, FIRST_SEGMENT, 4 * ENTRY_BYTES + 9);
    fixture_restart(fixture);
    assert_int_equal(inspect(fixture), 1);

    struct damage damage;
    for (uint64_t offset = 0; offset < 18; offset += 2)
        assert_int_equal(next_at(fixture, offset, &damage), offset == 8 ? -EBADMSG : 0);
    assert_int_equal(damage.kind, DAMAGE_ENTRY);
    assert_int_equal(damage.offset, 8);

    struct batch bad[] = {batches[4], batches[4], batches[4], batches[4], batches[4]};
    bad[0].record_count = 1;
    bad[1].epoch = 1;
    bad[2].checksum ^= 1;
    bad[3].time_ms += 2;
    bad[4].base_offset++;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(log_repair_entry(fixture->log, &bad[i]), -EBADMSG);
    assert_int_equal(log_repair_entry(fixture->log, &batches[4]), 0);
    assert_int_equal(inspect(fixture), 0);

    /* The mended entry can vouch for the file's end again. */
    assert_int_equal(log_truncate(fixture->log, 10, false), 0);
    fixture_expect(fixture, 1, "a\nb\na\nb\na\nb\na\nb\na\nb\n");
}

static void a_missing_segment_is_mended_from_its_start(void **state)
{
    (void)state;
    for (uint64_t base = 0; base < 12; base += 4) {
        struct fixture *fixture = fixture_new(1, 4, 16);
        struct batch batches[12];
        for (size_t i = 0; i < COUNT_OF(batches); i++)
            batches[i] = fixture_append(fixture, 1, "a\n");
        fixture_checkpoint(fixture);
        fixture_kill(fixture);
        char *path = memory_format(FIXTURE_PART("%020u.journal"), (unsigned)base);
        fixture_delete(fixture, path);
        free(path);

        assert_int_equal(inspect(fixture), 1);
        fixture_open(fixture);
        assert_true(fixture->state->suspect);
        assert_int_equal(fixture->state->hw, 12);
        struct damage damage;
        for (uint64_t offset = base; offset < base + 4; offset++) {
            assert_int_equal(next_at(fixture, base + 3, &damage), -EBADMSG);
            assert_int_equal(damage.offset, offset);
            assert_int_equal(log_repair_entry(fixture->log, &batches[offset]), 0);
        }
        assert_int_equal(inspect(fixture), 0);
        fixture_free(fixture);
    }
}

static void damage_above_hw_is_cut_even_below_the_recovery_point(void **state)
{
    (void)state;
    struct fixture *fixture = fixture_new(1, 4, 16);
    for (int i = 0; i < 20; i++)
        fixture_append(fixture, 1, "a\n");
    log_commit(fixture->log, 2);
    log_checkpoint(fixture->log);
    fixture_drain(fixture);
    sim_disk_flip(fixture->disk, DATA, 10);
    fixture_restart(fixture);
    assert_int_equal(fixture->state->leo, 20);

    struct damage damage;
    assert_int_equal(next_at(fixture, 5, &damage), -EBADMSG);
    assert_int_equal(damage.kind, DAMAGE_TAIL);
    for (int round = 0; round < 2; round++) {
        fixture_restart(fixture);
        assert_int_equal(fixture->state->leo, 5);
        assert_true(fixture->state->suspect);
    }
    fixture_free(fixture);
}

static void a_truncation_goes_back_to_a_damaged_entry(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i < 4; i++)
        fixture_append(fixture, 1, "a\n");
    sim_disk_flip(fixture->disk, FIRST_SEGMENT, ENTRY_BYTES);
    assert_int_equal(log_truncate(fixture->log, 3, false), 0);
    assert_int_equal(fixture->state->leo, 1);
    assert_true(fixture->state->suspect);
    fixture_expect_stored(fixture, "/lost+found/p.1z/1-1.1-app_log__", "a\na\na\n");
}

struct meddler {
    struct fixture *fixture;
    bool truncates;
    uint32_t removed_count;
};

static void meddle(void *context, const struct inspected_batch *inspected)
{
    struct meddler *meddler = context;
    meddler->removed_count += inspected->state == PAYLOAD_REMOVED;
    if (inspected->batch.base_offset > 0)
        return;
    if (meddler->truncates)
        assert_int_equal(log_truncate(meddler->fixture->log, 1, false), 0);
    else
        log_remove_file(meddler->fixture->log, 2, false);
    fixture_drain(meddler->fixture);
}

static void refuse_damage(void *context, const struct problem *problem)
{
    (void)context;
    fail_msg("%s", problem->cause);
}

static void an_inspection_takes_no_live_change_for_damage(void **state)
{
    (void)state;
    for (int truncates = 0; truncates < 2; truncates++) {
        struct meddler meddler = {fixture_new(1, 0, 16), truncates, 0};
        fixture_append(meddler.fixture, 1, "a\n");
        fixture_append(meddler.fixture, 2, "b\n");
        fixture_checkpoint(meddler.fixture);

        struct inspected_log summary;
        assert_int_equal(inspect_log(&meddler.fixture->disk->disk, "/partitions", "p", FIXTURE_ID,
                                     &(struct inspector){&meddler, meddle, refuse_damage, 0},
                                     &summary, &meddler.fixture->problem),
                         0);
        assert_int_equal(summary.interrupted, truncates);
        assert_int_equal(meddler.removed_count, !truncates);
        fixture_free(meddler.fixture);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(scenario_19_a_flipped_bit_is_mended_and_deletes_nothing),
        FIXTURE_TEST(only_a_trusted_copy_overrules_both_bytes_and_checksum),
        FIXTURE_TEST(a_repair_still_fits_after_the_file_has_grown),
        FIXTURE_TEST(a_missing_data_file_is_damage_and_no_removal),
        FIXTURE_TEST(a_damaged_entry_takes_only_the_batch_that_was_there),
        cmocka_unit_test(a_missing_segment_is_mended_from_its_start),
        cmocka_unit_test(damage_above_hw_is_cut_even_below_the_recovery_point),
        FIXTURE_TEST(a_truncation_goes_back_to_a_damaged_entry),
        cmocka_unit_test(an_inspection_takes_no_live_change_for_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
