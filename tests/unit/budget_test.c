/* How a budget is shared. */
#include "replication/base/budget.h"

#include <string.h>

#include "tests/unit/words.h"

static const struct budget_limit limit = {
    .total = 1200, .code = -ENOLCK, .what = "locks", .remedy = "release some"};

/* Returns how many the holder got. */
static uint64_t take_all(struct budget *budget, holder_id holder)
{
    while (budget_allows(budget, holder, 1))
        budget_add(budget, holder, 1);
    return budget_held(budget, holder);
}

static void each_holder_leaves_room_for_the_next(void **state)
{
    (void)state;
    struct budget budget = {.limit = &limit};
    assert_int_equal(take_all(&budget, 30), 600);
    assert_int_equal(take_all(&budget, 10), 200);
    assert_int_equal(take_all(&budget, 20), 66);
    for (holder_id holder = 100; holder < 150; holder++)
        assert_true(take_all(&budget, holder) > 0);

    /* What is given back can be taken again. */
    budget_remove(&budget, 30, 600);
    assert_int_equal(budget_held(&budget, 30), 0);
    assert_int_equal(budget_held(&budget, 20), 66);
    assert_true(take_all(&budget, 40) > 300);
    budget_free(&budget);
}

static void no_number_of_users_takes_the_part_of_root(void **state)
{
    (void)state;
    struct budget budget = {.limit = &limit};
    for (holder_id holder = 2000; holder > HOLDER_ROOT; holder--)
        take_all(&budget, holder);
    assert_true(take_all(&budget, HOLDER_ROOT) >= 150);
    assert_int_equal(budget.used, 1200);
    budget_free(&budget);
}

static void root_leaves_room_too(void **state)
{
    (void)state;
    struct budget budget = {.limit = &limit};
    assert_int_equal(take_all(&budget, HOLDER_ROOT), 600);
    assert_int_equal(take_all(&budget, 1), 200);
    budget_free(&budget);
}

static void a_refused_charge_stays_as_it_was(void **state)
{
    (void)state;
    struct budget budget = {.limit = &limit};
    struct charge charge = {.budget = &budget, .holder = 7};
    struct problem problem;
    assert_int_equal(charge_reserve(&charge, 600, &problem), 0);
    assert_int_equal(charge_reserve(&charge, 601, &problem), -ENOLCK);
    assert_non_null(strstr(problem.cause, "user 7 has a full share of the locks: 600"));
    assert_int_equal(budget.used, 600);

    /* It may shrink even while it is above its share. */
    take_all(&budget, HOLDER_ROOT);
    assert_int_equal(charge_reserve(&charge, 599, &problem), 0);
    charge_set(&charge, 0);
    assert_int_equal(budget.used, budget_held(&budget, HOLDER_ROOT));
    budget_free(&budget);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_holder_leaves_room_for_the_next),
        cmocka_unit_test(no_number_of_users_takes_the_part_of_root),
        cmocka_unit_test(root_leaves_room_too),
        cmocka_unit_test(a_refused_charge_stays_as_it_was),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
