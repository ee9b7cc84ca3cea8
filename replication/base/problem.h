/* What went wrong and what to do about it, in words for the person at the keyboard. */
#pragma once

#include "replication/base/base.h"

struct problem {
    int code; /* A negative errno. */
    char cause[768];
    char remedy[512]; /* May be empty. */
};

/* Fills in `problem`, with no remedy yet, and returns `code`. Both texts are clauses: no capital
 * letter at the start, no full stop. */
int problem_set(struct problem *problem, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Adds the remedy and returns the problem's code. */
int problem_remedy(struct problem *problem, const char *format, ...) PRINTF_LIKE(2, 3);
