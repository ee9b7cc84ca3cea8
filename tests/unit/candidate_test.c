/* Choosing a leader by comparing logs. */
#include "replication/controller/candidate.h"

#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

/* A node's LEO, and where its epochs start. */
#define LOG(node, leo, ...)                                                                        \
    {                                                                                              \
        node, leo, leo,                                                                            \
        {                                                                                          \
            (struct epoch_entry[]){__VA_ARGS__}, COUNT_OF(((struct epoch_entry[]){__VA_ARGS__}))   \
        }                                                                                          \
    }

static node_id node_of(const struct candidate *candidate)
{
    return candidate ? candidate->node : 0;
}

#define RECOVER(logs, ...)                                                                         \
    node_of(candidate_recover(&(struct leadership){__VA_ARGS__}, logs, COUNT_OF(logs)))
#define HIGHEST(logs, candidates) node_of(candidate_highest(logs, COUNT_OF(logs), candidates))

static void a_later_epoch_beats_a_longer_log(void **state)
{
    (void)state;
    struct candidate logs[] = {LOG(1, 9, {0, 0}), LOG(2, 3, {0, 0}, {1, 2}), LOG(3, 8, {0, 0})};
    assert_int_equal(HIGHEST(logs, NODES(1, 2, 3)), 2);
    assert_int_equal(HIGHEST(logs, NODES(1, 3)), 1);
    assert_int_equal(HIGHEST(logs, NODES(4)), 0);
}

static void an_epoch_without_records_counts_for_nothing(void **state)
{
    (void)state;
    struct candidate logs[] = {LOG(1, 5, {0, 0}, {7, 5}), LOG(2, 0, {9, 0}), LOG(3, 6, {0, 0})};
    assert_int_equal(HIGHEST(logs, NODES(1, 2, 3)), 3);
    assert_int_equal(RECOVER(logs, .last_known = NODES(1, 2)), 3);
}

static void recovery_waits_for_every_better_source(void **state)
{
    (void)state;
    struct candidate logs[] = {LOG(1, 5, {0, 0}), LOG(2, 6, {0, 0})};
    assert_int_equal(RECOVER(logs, .last_known = NODES(1, 2)), 2);
    assert_int_equal(RECOVER(logs, .last_known = NODES(1, 2, 3)), 0);
    assert_int_equal(RECOVER(logs, .last_known = NODES(1, 2), .elr = NODES(3)), 0);
    assert_int_equal(RECOVER(logs, .last_known = NODES(1, 2), .isr = NODES(3)), 0);
    assert_int_equal(RECOVER(logs, .last_known = 0), 0);
}

static void an_outsider_wins_only_by_extending_the_last_known(void **state)
{
    (void)state;
    struct candidate parted[] = {LOG(1, 9, {0, 0}, {1, 1}), LOG(2, 2, {0, 0})};
    struct candidate extends[] = {LOG(1, 9, {0, 0}, {1, 2}), LOG(2, 2, {0, 0})};
    struct candidate shorter[] = {LOG(1, 2, {0, 0}, {1, 1}), LOG(2, 3, {0, 0})};
    struct candidate empty[] = {{.node = 2}, LOG(1, 1, {4, 0})};
    assert_int_equal(RECOVER(parted, .last_known = NODES(2)), 2);
    assert_int_equal(RECOVER(extends, .last_known = NODES(2)), 1);
    assert_int_equal(RECOVER(shorter, .last_known = NODES(2)), 2);
    assert_int_equal(RECOVER(empty, .last_known = NODES(2)), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_later_epoch_beats_a_longer_log),
        cmocka_unit_test(an_epoch_without_records_counts_for_nothing),
        cmocka_unit_test(recovery_waits_for_every_better_source),
        cmocka_unit_test(an_outsider_wins_only_by_extending_the_last_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
