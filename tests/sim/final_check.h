/* What must happen once the faults have stopped: every call ends, every ISR becomes whole, writes
 * succeed everywhere, and every mount and every replica has exactly the committed bytes. */
#pragma once

#include "tests/sim/workload.h"

/* In simulated time, for each of those. */
enum { FINAL_CHECK_TIMEOUT_MS = 60000 };

void final_check_run(struct world *world, struct workload *workload);
