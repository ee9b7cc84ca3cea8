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

/* Lets go of the terminal, and lets the parent exit with success. */
void background_ready(struct background *background);
