/* Where consume_loop.c delivers records: standard output, or the input of a command. */
#pragma once

#include "replication/base/problem.h"
#include "tools/lib/job.h"

/* The command has failed on these records, and might not on others. */
enum { SINK_FAILED = 1 };

/* Each returns 0 if the records have been dealt with, or a negative errno if none could be. */

int sink_print(struct slice records, struct problem *problem);

/* Runs the job with the records as its input. It may also return SINK_FAILED, with a problem. */
int sink_run(struct job job, struct slice records, struct problem *problem);
