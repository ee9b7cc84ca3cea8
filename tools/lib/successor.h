/* Executes the installed program anew in place of `isrfs mount`, under the same pid. */
#pragma once

#include <limits.h>

#include "replication/base/problem.h"

struct successor {
    char program[PATH_MAX]; /* As it was started. A symbolic link may lead elsewhere by now. */
    char **arguments;
    char *directory; /* That relative paths among them start from; or NULL. */
};

/* Call it before leaving the working directory. `arguments` begin with the subcommand, and must
 * last. `point` is the mount point. Returns whether this process is itself a successor. */
bool successor_init(struct successor *successor, const char *point, int count, char **arguments);
void successor_free(struct successor *successor);

/* Fails unless the installed program runs. */
int successor_check(const struct successor *successor, struct problem *problem);

/* If the installed program cannot be executed after all, the running one is. */
_Noreturn void successor_execute(const struct successor *successor);
