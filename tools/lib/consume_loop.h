/* The work of `isrfs consume`: takes a cursor, delivers the records from there on, and moves the
 * cursor past each batch after it has been delivered. */
#pragma once

#include "replication/base/problem.h"

struct consume_loop_options {
    const char *path;
    const char *cursor;
    bool follow;
    uint32_t batch_records;
    char **command; /* NULL to print the records. */

    /* Only with a command. */
    uint64_t timeout_ms; /* Or 0. */
    uint32_t retries;
    const char *dead_letter; /* Or NULL. */
};

/* Returns 0 also if, without `follow`, another consumer holds the cursor. Losses, and failures that
 * it goes on from, are reported on standard error. */
int consume_loop_run(const struct consume_loop_options *options, struct problem *problem);
