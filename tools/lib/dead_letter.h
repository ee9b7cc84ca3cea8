/* The file to which consume_loop.c appends the records that COMMAND keeps failing on. It is opened
 * anew for each batch, so it may be rotated or removed meanwhile. */
#pragma once

#include <sys/types.h>

#include "replication/base/problem.h"

struct dead_letter {
    const char *path;
    const char *cursor; /* With `file_name`, what is consumed. */
    const char *file_name;
    mode_t mode; /* For a file that has to be made. */

    /* A pipe or a device is opened only once, or its reader would see an end. -1 at first. */
    int stream;
    bool replicated; /* It was on a mount of isrfs when it was last opened. */
};

/* In both calls, `queue` is a descriptor of the consumed file or of its .state/cursors. They refuse
 * a file whose records the cursor would deliver again. */

/* Makes the file if it is missing, and fails if it could not be written. */
int dead_letter_check(struct dead_letter *file, int queue, struct problem *problem);

/* Returns 0 once the records are on the disk. */
int dead_letter_append(struct dead_letter *file, int queue, struct slice records,
                       struct problem *problem);

/* Whether an append has failed with `rc` only because the file's partition is out of reach. */
bool dead_letter_outage(const struct dead_letter *file, int rc);

void dead_letter_close(struct dead_letter *file);
