/* Time, as the protocol sees it: the host's, or the simulator's. */
#pragma once

#include <stdint.h>

struct clock {
    /* Never runs backwards, and is never 0. All deadlines are on this clock. */
    uint64_t (*monotonic_ms)(struct clock *clock);

    /* Since 1970. It only stamps things: nothing depends on it for safety. */
    int64_t (*wall_ns)(struct clock *clock);
};

enum { NS_PER_MS = 1000000 };
