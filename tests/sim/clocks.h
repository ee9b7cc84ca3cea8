/* Wrong clocks, and the check that they date nothing late. fault_kinds.c and scenario tests set
 * them. */
#pragma once

#include "tests/sim/machine.h"

#define DAY_MS INT64_C(86400000)

/* Steps the machine's clock of the day to this far from the truth. */
void clocks_set(struct machine *machine, int64_t error_ms);

/* Fails the run if this time of a record or a command has yet to come. */
void clocks_check(struct world *world, const char *what, int64_t time_ms);
