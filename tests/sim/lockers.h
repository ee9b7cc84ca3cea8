/* Processes that contend for two locks. No two of them are ever told that they hold one in ways
 * that conflict, unless the node of either has been fenced since it asked. */
#pragma once

#include "tests/sim/world.h"

/* Some seeds get none. */
struct lockers *lockers_new(struct world *world);

/* Returns whether all have left, and no lock is left in the metadata. */
bool lockers_wind_down(struct lockers *lockers);

void lockers_free(struct lockers *lockers);
