/* The syntax of settings: `key=value` lines and numbers with units. settings.c gives the meaning.
 */
#pragma once

#include "replication/base/problem.h"

struct assignment {
    uint32_t line; /* From 1. */
    const char *key;
    const char *value; /* Without quotes or a trailing comment. */
};

/* Returns 0, or fills in the problem and returns its code. */
typedef int assignment_fn(void *context, const struct assignment *assignment,
                          struct problem *problem);

/* Passes on each assignment until one fails. A problem comes back with its line quoted. */
int settings_text_read(struct slice text, assignment_fn *assign, void *context,
                       struct problem *problem);

/* A list of these ends with a NULL name. */
struct unit {
    const char *name;
    uint64_t factor;
};

/* In milliseconds. */
extern const struct unit settings_durations[];

/* The remedy for a time that settings_text_ambiguous() holds for. */
#define AMBIGUOUS_TIME_REMEDY "write min for minutes, or d for days: 6min, or 180d for six months"

/* Whether this is a time with the unit M, which is minutes to some programs and months to others.
 */
bool settings_text_ambiguous(const char *text);

/* Reads "10", "10s" or "1.5 GiB". Fails unless the result is whole and fits. */
bool settings_text_number(const char *text, const struct unit *units, uint64_t *out);
