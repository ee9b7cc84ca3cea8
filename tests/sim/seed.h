/* One run of the simulator: a cluster, a workload and faults, all drawn from the seed. */
#pragma once

#include "tests/sim/paths.h"

struct seed_result {
    uint64_t step_count;
    uint64_t simulated_ms;
    uint64_t reached[PATH_COUNT];
};

/* Returns only if the seed passes. Otherwise it prints why, and aborts. */
void seed_run(uint64_t seed, bool trace, struct seed_result *result);
