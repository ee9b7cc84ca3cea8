/* For the fuzzers: a sound log, some of whose records are then bent and given right checksums.
 * An input is laid over real records, so the fuzzer starts from inside the format. */
#pragma once

#include "tests/unit/log_fixture.h"

/* A closed log whose records are checkpointed, committed and uncommitted, in several segments. */
struct fixture *forgery_new(void);

/* Takes the input as edits of three bytes: two that choose a file and a byte in it, and a mask
 * for that byte. Each file is made of records of `record_size` bytes, or is one if that is 0. */
void forgery_bend(struct fixture *fixture, const char *const *paths, size_t path_count,
                  size_t record_size, struct slice input);

/* Inspects, opens, reads, mends, cuts, merges and reopens the log, and frees the fixture. */
void forgery_exercise(struct fixture *fixture);
