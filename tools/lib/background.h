/* Takes `isrfs mount` into the background. The parent waits, so that its exit status tells the
 * shell how the start went. Until then the child shares its standard error, and reports its own
 * failure there. */
#pragma once

#include "replication/base/problem.h"

struct background {
    int pipe; /* The child's way to its parent, or -1. */
};

/* Returns true in the child. In the parent it returns false, with `*status` set, once the child
 * has called background_ready() or has ended. */
bool background_fork(struct background *background, int *status);

/* Call it first, or a file of ours could be opened as descriptor 2, and get log lines. */
void background_occupy_standard_descriptors(void);

/* Lets go of the terminal and of the standard descriptors. */
void background_detach(void);

/* Does that, and lets the parent exit with success. */
void background_ready(struct background *background);
