/* Helpers for tests of text and of problems. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "replication/base/problem.h"

#include <cmocka.h>

static inline struct slice slice_of(const char *text)
{
    return (struct slice){(const uint8_t *)text, strlen(text)};
}

/* The cause or the remedy has these words, and there is a remedy. */
#define assert_problem_says(problem, words)                                                        \
    do {                                                                                           \
        if (!(problem)->remedy[0] ||                                                               \
            (!strstr((problem)->cause, words) && !strstr((problem)->remedy, words)))               \
            fail_msg("expected '%s' in: %s; %s", words, (problem)->cause, (problem)->remedy);      \
    } while (0)
