/* A leader's arithmetic. Node 1 leads, and 2 and 3 follow. */
#include "replication/partition/progress.h"

#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

enum { LAG_MAX_MS = 1000 };

static struct progress progress;
static uint64_t now_ms;

/* The epoch begins with `leo` records, of which `hw` are known to be committed. */
static void begin(nodeset isr, uint64_t leo, uint64_t hw)
{
    now_ms = 5000;
    progress = (struct progress){
        .self = 1,
        .epoch_start = leo,
        .leo = leo,
        .hw = hw,
        .isr = isr,
        .eligible = NODES(1, 2, 3),
        .min_isr = 2,
        .lag_max_ms = LAG_MAX_MS,
        .replica_count = 3,
    };
    for (node_id id = 1; id <= 3; id++)
        progress.replicas[id - 1] = (struct replica_progress){
            .node = id, .caught_up_ms = nodeset_has(isr, id) ? now_ms : 0};
    progress_on_position(&progress, &progress.replicas[0], leo, leo, now_ms);
}

static void report(node_id id, uint64_t leo, uint64_t flushed)
{
    struct replica_progress *replica = progress_replica(&progress, id);
    replica->in_session = id != progress.self;
    progress_on_position(&progress, replica, leo, flushed, now_ms);
    progress_advance(&progress, now_ms);
}

static void append_to(uint64_t leo)
{
    progress_on_append(&progress, leo, now_ms);
    report(1, leo, leo);
}

static uint64_t lag_ms(node_id id)
{
    return progress_lag_ms(&progress, progress_replica(&progress, id), now_ms);
}

static nodeset wanted_isr(void)
{
    return progress_wanted_isr(&progress, now_ms);
}

static void hw_is_the_lowest_leo_and_never_falls(void **state)
{
    (void)state;
    begin(NODES(1, 2, 3), 100, 80);
    report(2, 95, 70);
    assert_int_equal(progress.hw, 80);
    report(3, 90, 75);
    assert_int_equal(progress.hw, 90);
    assert_int_equal(progress.flushed_mark, 70);
    report(3, 60, 60);
    assert_int_equal(progress.hw, 90);
    assert_int_equal(progress.flushed_mark, 70);
    assert_null(progress_replica(&progress, 4));
}

static void under_flush_ms_0_hw_is_the_flushed_mark(void **state)
{
    (void)state;
    begin(NODES(1, 2), 10, 0);
    progress.commit_flushed = true;
    report(1, 10, 4);
    report(2, 10, 7);
    assert_int_equal(progress.hw, 4);
    report(1, 10, 10);
    assert_int_equal(progress.hw, 7);
}

static void hw_stands_still_below_the_confirmed_minimum(void **state)
{
    (void)state;
    begin(NODES(1), 10, 6);
    progress.proposed = NODES(1, 2);
    report(2, 10, 10);
    assert_int_equal(progress.hw, 6);
    assert_int_equal(progress.flushed_mark, 0);
    progress.isr = NODES(1, 2);
    progress_advance(&progress, now_ms);
    assert_int_equal(progress.hw, 10);
}

static void hw_waits_for_both_sides_of_a_pending_change(void **state)
{
    (void)state;
    begin(NODES(1, 2), 10, 0);
    progress.proposed = NODES(1, 2, 3);
    report(2, 10, 10);
    assert_int_equal(progress.hw, 0);

    begin(NODES(1, 2, 3), 10, 0);
    progress.proposed = NODES(1, 2);
    report(2, 10, 10);
    assert_int_equal(progress.hw, 0);
}

static void hold_hw_for_an_outsider(void)
{
    begin(NODES(1, 2), 10, 10);
    report(3, 10, 0);
    append_to(11);
    report(2, 11, 11);
    assert_int_equal(progress.hw, 10);
}

static void hw_waits_for_an_outsider_only_while_it_keeps_up(void **state)
{
    (void)state;
    hold_hw_for_an_outsider();
    assert_int_equal(progress_deadline(&progress, now_ms), now_ms + LAG_MAX_MS + 1);
    progress_advance(&progress, now_ms + LAG_MAX_MS);
    assert_int_equal(progress.hw, 10);
    progress_advance(&progress, now_ms + LAG_MAX_MS + 1);
    assert_int_equal(progress.hw, 11);

    hold_hw_for_an_outsider();
    progress.eligible = NODES(1, 2);
    progress_advance(&progress, now_ms);
    assert_int_equal(progress.hw, 11);

    hold_hw_for_an_outsider();
    progress_replica(&progress, 3)->in_session = false;
    progress_advance(&progress, now_ms);
    assert_int_equal(progress.hw, 11);
}

static void an_idle_follower_never_lags(void **state)
{
    (void)state;
    begin(NODES(1, 2), 10, 10);
    report(2, 10, 10);
    now_ms += 100 * LAG_MAX_MS;
    assert_int_equal(lag_ms(2), 0);
    assert_int_equal(lag_ms(3), NEVER);
    assert_int_equal(progress_deadline(&progress, now_ms), NEVER);

    append_to(11);
    now_ms += LAG_MAX_MS;
    assert_int_equal(wanted_isr(), NODES(1, 2));
    now_ms++;
    assert_int_equal(wanted_isr(), NODES(1));
    assert_int_equal(progress_deadline(&progress, now_ms), NEVER);
}

static void a_member_that_never_fetches_is_dropped_even_when_idle(void **state)
{
    (void)state;
    begin(NODES(1, 2, 3), 0, 0);
    report(2, 0, 0);
    now_ms = progress_deadline(&progress, now_ms);
    assert_int_equal(lag_ms(3), LAG_MAX_MS + 1);
    assert_int_equal(wanted_isr(), NODES(1, 2));
}

static void under_load_a_steady_follower_stays_and_a_slow_one_goes(void **state)
{
    (void)state;
    begin(NODES(1, 2, 3), 0, 0);
    for (uint64_t leo = 10; leo <= 1000; leo += 10) {
        now_ms += LAG_MAX_MS / 10;
        append_to(leo);
        report(2, leo - 10, 0);
        report(3, leo / 2, 0);
        assert_true(lag_ms(2) <= LAG_MAX_MS / 10);
    }
    assert_int_equal(wanted_isr(), NODES(1, 2));
}

static void a_joiner_has_flushed_all_that_may_be_committed(void **state)
{
    (void)state;
    begin(NODES(1), 10, 6);
    const struct replica_progress *joiner = progress_replica(&progress, 3);
    report(3, 9, 9);
    assert_int_equal(progress_flush_to_join(&progress, joiner, now_ms), 0);
    report(3, 10, 9);
    assert_int_equal(progress_flush_to_join(&progress, joiner, now_ms), 10);
    assert_int_equal(wanted_isr(), NODES(1));
    report(3, 10, 10);
    assert_int_equal(wanted_isr(), NODES(1, 3));
    progress.eligible = NODES(1, 2);
    assert_int_equal(wanted_isr(), NODES(1));
}

static void a_joiner_has_reached_hw_and_the_flushed_mark(void **state)
{
    (void)state;
    begin(NODES(1, 2), 0, 0);
    append_to(10);
    report(3, 0, 0);
    append_to(20);
    report(2, 20, 15);
    report(3, 19, 19);
    assert_int_equal(lag_ms(3), 0);
    assert_int_equal(wanted_isr(), NODES(1, 2));
    report(3, 20, 14);
    assert_int_equal(wanted_isr(), NODES(1, 2));
    report(3, 20, 19);
    assert_int_equal(wanted_isr(), NODES(1, 2, 3));
}

static void laggards_go_before_anyone_joins(void **state)
{
    (void)state;
    begin(NODES(1, 2), 10, 10);
    now_ms += LAG_MAX_MS + 1;
    report(3, 10, 10);
    assert_int_equal(wanted_isr(), NODES(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hw_is_the_lowest_leo_and_never_falls),
        cmocka_unit_test(under_flush_ms_0_hw_is_the_flushed_mark),
        cmocka_unit_test(hw_stands_still_below_the_confirmed_minimum),
        cmocka_unit_test(hw_waits_for_both_sides_of_a_pending_change),
        cmocka_unit_test(hw_waits_for_an_outsider_only_while_it_keeps_up),
        cmocka_unit_test(an_idle_follower_never_lags),
        cmocka_unit_test(a_member_that_never_fetches_is_dropped_even_when_idle),
        cmocka_unit_test(under_load_a_steady_follower_stays_and_a_slow_one_goes),
        cmocka_unit_test(a_joiner_has_flushed_all_that_may_be_committed),
        cmocka_unit_test(a_joiner_has_reached_hw_and_the_flushed_mark),
        cmocka_unit_test(laggards_go_before_anyone_joins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
