/* Processes that do what `isrfs consume` does, with one cursor for each file. Whenever one of them
 * catches up, every committed record below that point must have been delivered to some consumer. */
#pragma once

#include "tests/sim/world.h"

/* Some seeds get none. */
struct sim_consumers *sim_consumers_new(struct world *world);

/* Returns whether all have left. */
bool sim_consumers_wind_down(struct sim_consumers *consumers);

void sim_consumers_free(struct sim_consumers *consumers);
