/* The heap of timers, against a search of them all. */
#include "replication/base/timer.h"

#include "tests/unit/words.h"

enum { ALARMS = 500 };

struct alarm {
    struct timer timer;
    uint64_t due_ms;
    uint64_t order;
};

static struct timers timers;
static struct alarm alarms[ALARMS];
static size_t firings;

/* The one that must fire next, found without a heap. */
static struct alarm *first_due(void)
{
    struct alarm *first = alarms;
    for (struct alarm *each = alarms; each < alarms + ALARMS; each++) {
        if (each->due_ms < first->due_ms ||
            (each->due_ms == first->due_ms && each->order < first->order))
            first = each;
    }
    return first;
}

static void ring(struct timer *timer)
{
    struct alarm *alarm = CONTAINER_OF(timer, struct alarm, timer);
    assert_ptr_equal(alarm, first_due());
    alarm->due_ms = NEVER;
    firings++;
}

static void timers_fire_by_time_and_then_in_the_order_of_setting(void **state)
{
    (void)state;
    for (size_t i = 0; i < ALARMS; i++)
        alarms[i].due_ms = NEVER;

    uint64_t random = 1;
    for (uint64_t order = 0; order < 20000; order++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        uint64_t now_ms = order / 50;
        struct alarm *alarm = &alarms[(random >> 40) % ALARMS];
        alarm->due_ms = (random >> 60) == 0 ? NEVER : now_ms + (random >> 20) % 30;
        alarm->order = order;
        timer_set(&timers, &alarm->timer, alarm->due_ms, ring);
        timers_run(&timers, now_ms);
        assert_true(timers_next_ms(&timers) > now_ms);
        assert_int_equal(timers_next_ms(&timers), first_due()->due_ms);
    }
    assert_true(firings > 5000);
    timers_free(&timers);
}

static void ring_again(struct timer *timer)
{
    firings++;
    timer_set(&timers, timer, 0, ring_again);
}

static void a_timer_that_sets_itself_waits_for_the_next_run(void **state)
{
    (void)state;
    struct timer timer = {0};
    firings = 0;
    timer_set(&timers, &timer, 5, ring_again);
    timers_run(&timers, 5);
    assert_int_equal(firings, 1);
    timers_run(&timers, 5);
    assert_int_equal(firings, 2);
    timer_cancel(&timers, &timer);
    assert_int_equal(timers_next_ms(&timers), NEVER);
    timers_free(&timers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_fire_by_time_and_then_in_the_order_of_setting),
        cmocka_unit_test(a_timer_that_sets_itself_waits_for_the_next_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
