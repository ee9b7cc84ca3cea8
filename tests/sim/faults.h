/* Breaks the world at random, and restarts what has died. Each seed has its own mix: with only a
 * few kinds of fault at a time, each gets far enough to matter. */
#pragma once

#include "tests/sim/workload.h"

struct faults *faults_new(struct world *world, struct workload *workload);

/* Call it after each step. */
void faults_watch(struct faults *faults);

/* Ends every fault that can end, and frees `faults`. Machines that are down stay so. */
void faults_end(struct faults *faults);
