/* Processes that do what `isrfs consume` does, with one cursor for each file. Whenever one of them
 * catches up, every committed record below that point must have been delivered to some consumer. */
#pragma once

#include "tests/sim/world.h"

/* Some seeds get none. */
struct subscribers *subscribers_new(struct world *world);

/* Returns whether all have left. */
bool subscribers_wind_down(struct subscribers *subscribers);

void subscribers_free(struct subscribers *subscribers);
