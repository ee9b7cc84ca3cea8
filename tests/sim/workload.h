/* Users who append, sync, read, name and administer at random. Each seed has its own mix. */
#pragma once

#include "tests/sim/world.h"

struct workload *workload_new(struct world *world);

/* Makes the users busy for a moment, so that a fault meets work in flight. */
void workload_burst(struct workload *workload);

/* Users start nothing more, and close their files. Returns whether all have finished. */
bool workload_wind_down(struct workload *workload);

/* Once it has wound down. */
void workload_free(struct workload *workload);
