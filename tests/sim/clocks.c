#include "tests/sim/clocks.h"

#include <inttypes.h>

#include "replication/base/cluster_clock.h"

/* Clocks that count as right are up to 5 s ahead, and a node keeps its own if it is near those. */
enum { LATE_MS_MAX = 5000 + CLOCK_SKEW_MS_MAX + 10 };

void clocks_set(struct machine *machine, int64_t error_ms)
{
    TRACE(machine->world, machine->id, "CLOCK is off by %" PRId64 " ms", error_ms);
    machine->wall_offset_ns = error_ms * NS_PER_MS;
}

void clocks_check(struct world *world, const char *what, int64_t time_ms)
{
    int64_t late_ms = time_ms - FOUNDED_NS / NS_PER_MS - (int64_t)world_now_ms(world);
    REQUIRE(world, late_ms <= LATE_MS_MAX || world->misdated, "%s is dated %" PRId64 " ms late",
            what, late_ms);
}
