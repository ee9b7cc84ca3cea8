/* Where consume_loop.c delivers records: standard output, or the input of a command. */
#pragma once

#include "replication/base/problem.h"

/* Each returns 0 if the records have been dealt with. */

int sink_print(struct slice records, struct problem *problem);

/* Runs a command with the records as its input, and the first one's offset in ISRFS_OFFSET. The
 * command gets SIGTERM if this process dies, because someone else may then be given them. */
int sink_run(char **command, struct slice records, uint64_t offset, struct problem *problem);
