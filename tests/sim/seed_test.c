/* A failing seed is only of use if it does the same again. */
#include <setjmp.h>
#include <stdarg.h>

#include "tests/sim/seed.h"

#include <cmocka.h>

static void a_seed_repeats_exactly_whatever_ran_before(void **state)
{
    (void)state;
    struct seed_result first, other, again;
    seed_run(7, false, &first);
    seed_run(8, false, &other);
    seed_run(7, false, &again);
    assert_memory_equal(&first, &again, sizeof first);
    assert_memory_not_equal(&first, &other, sizeof first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_seed_repeats_exactly_whatever_ran_before)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
