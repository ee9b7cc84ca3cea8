/* The three threads of a machine's process: the node's loop, the quorum and the workers. Each
 * takes turns on the timeline, and they talk only through queues, as they do on a real host. */
#pragma once

#include "tests/sim/machine.h"

/* Returns 0, or fills in the machine's `failure`. Either way process_end() must follow. */
int process_begin(struct machine *machine);

/* Closes the node and the quorum, and finishes their jobs. */
void process_end(struct machine *machine);

/* Gives every thread a turn, because what held it up may be over. */
void process_wake(struct machine *machine);

/* In machine.c: ends the process if its disk has died or its node has stopped. */
bool machine_reap(struct machine *machine);
