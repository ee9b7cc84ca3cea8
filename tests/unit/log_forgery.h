/* For the fuzzers: a sound log, some of whose records are then bent and given right checksums.
 * An input is laid over real records, so the fuzzer starts from inside the format. */
#pragma once

#include "tests/unit/log_fixture.h"

/* A closed log whose records are checkpointed, committed and uncommitted, in several segments. */
struct fixture *forgery_new(void);

/* Consumes input, and XORs it into each record of `record_size` bytes in a file (0: it is one). */
void forgery_bend(struct fixture *fixture, const char *path, size_t record_size,
                  struct slice *input);

/* Inspects, opens, reads, changes and reopens the log, and frees the fixture. */
void forgery_exercise(struct fixture *fixture);
