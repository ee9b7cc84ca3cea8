#include <setjmp.h>
#include <stdarg.h>

#include "replication/base/cluster_clock.h"

#include <cmocka.h>

#define TRUE_MS INT64_C(1772366400000)
#define FAR_MS INT64_C(5000000000)

/* Node 1's. */
static uint64_t uptime_ms;
static int64_t own_error_ms;

static uint64_t monotonic_ms(struct clock *clock)
{
    (void)clock;
    return uptime_ms;
}

static int64_t now_ms(void)
{
    return TRUE_MS + (int64_t)uptime_ms;
}

static int64_t wall_ns(struct clock *clock)
{
    (void)clock;
    return (now_ms() + own_error_ms) * NS_PER_MS;
}

static struct cluster_clock start(node_id node_count, int64_t error_ms)
{
    static struct clock own = {monotonic_ms, wall_ns};
    uptime_ms = 1;
    own_error_ms = error_ms;
    struct cluster_clock clock = {.own = &own};
    cluster_clock_set_peers(&clock, (((nodeset)1 << node_count) - 1) & ~nodeset_of(1));
    return clock;
}

static void hear(struct cluster_clock *clock, node_id peer, int64_t error_ms)
{
    cluster_clock_hear(clock, peer, (struct clock_report){.time_ms = now_ms() + error_ms});
}

static void assert_errors(const struct cluster_clock *clock, int64_t earliest_ms, int64_t latest_ms)
{
    struct cluster_time time = cluster_clock_read(clock);
    assert_int_equal(time.earliest_ns / NS_PER_MS - now_ms(), earliest_ms);
    assert_int_equal(time.latest_ns / NS_PER_MS - now_ms(), latest_ms);
}

static void one_wrong_clock_is_outvoted_at_every_size(void **state)
{
    (void)state;
    for (node_id count = 3; count <= 8; count++) {
        for (node_id wrong = 1; wrong <= count; wrong++) {
            for (int64_t error_ms = -FAR_MS; error_ms <= FAR_MS; error_ms += 2 * FAR_MS) {
                struct cluster_clock clock = start(count, wrong == 1 ? error_ms : 0);
                for (node_id id = 2; id <= count; id++)
                    hear(&clock, id, id == wrong ? error_ms : 0);
                assert_errors(&clock, 0, 0);
                assert_int_equal(wrong == 1 ? cluster_clock_report(&clock).error_ms
                                            : cluster_clock_error_ms(&clock, wrong),
                                 error_ms);
            }
        }
    }
}

static void silent_peers_still_outvote_a_step(void **state)
{
    (void)state;
    struct cluster_clock clock = start(3, 0);
    hear(&clock, 2, 0);
    hear(&clock, 3, 0);
    uptime_ms += 86400000;
    own_error_ms = FAR_MS;
    assert_errors(&clock, 0, 0);
}

static void two_clocks_that_differ_give_a_range_unless_the_peer_knows_a_third(void **state)
{
    (void)state;
    struct cluster_clock clock = start(3, FAR_MS);
    assert_false(cluster_clock_informed(&clock));
    hear(&clock, 2, 0);
    assert_true(cluster_clock_informed(&clock));
    assert_errors(&clock, 0, FAR_MS);
    own_error_ms = -FAR_MS;
    assert_errors(&clock, -FAR_MS, 0);

    cluster_clock_hear(&clock, 2, (struct clock_report){now_ms(), 0, true});
    assert_errors(&clock, 0, 0);
    own_error_ms = 0;
    cluster_clock_hear(&clock, 2, (struct clock_report){now_ms() + FAR_MS, FAR_MS, true});
    assert_errors(&clock, 0, 0);
}

static void heartbeats_that_waited_out_a_pause_do_not_set_the_time_back(void **state)
{
    (void)state;
    struct cluster_clock clock = start(3, 0);
    for (int64_t delay_ms = 0; delay_ms <= 60000; delay_ms += 60000) {
        uptime_ms += (uint64_t)delay_ms;
        hear(&clock, 2, -delay_ms);
        hear(&clock, 3, -delay_ms);
        assert_errors(&clock, 0, 0);
    }

    /* If they stay behind, it is their clocks. */
    uptime_ms += 1000;
    hear(&clock, 2, -60000);
    hear(&clock, 3, -60000);
    assert_errors(&clock, -60000, -60000);
}

static void a_removed_member_has_no_say(void **state)
{
    (void)state;
    struct cluster_clock clock = start(2, 0);
    hear(&clock, 2, -FAR_MS);
    cluster_clock_set_peers(&clock, 0);
    assert_errors(&clock, 0, 0);
    assert_true(cluster_clock_informed(&clock));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_wrong_clock_is_outvoted_at_every_size),
        cmocka_unit_test(silent_peers_still_outvote_a_step),
        cmocka_unit_test(two_clocks_that_differ_give_a_range_unless_the_peer_knows_a_third),
        cmocka_unit_test(heartbeats_that_waited_out_a_pause_do_not_set_the_time_back),
        cmocka_unit_test(a_removed_member_has_no_say),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
