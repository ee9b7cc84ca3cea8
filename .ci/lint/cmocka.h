/* What clang-tidy sees in place of cmocka.h. A failed assertion ends the test, but cmocka does not
 * declare that, so the analyzer would follow a null pointer past assert_non_null(). */
#pragma once

#include_next <cmocka.h>

_Noreturn void cmocka_test_ends(void);

#undef assert_true
#undef assert_false
#undef assert_null
#undef assert_non_null
#undef assert_int_equal
#undef fail

#define fail() cmocka_test_ends()
#define assert_true(value) ((value) ? (void)0 : fail())
#define assert_false(value) assert_true(!(value))
#define assert_null(pointer) assert_false(pointer)
#define assert_non_null(pointer) assert_true(pointer)
#define assert_int_equal(a, b) assert_true((uintmax_t)(a) == (uintmax_t)(b))
