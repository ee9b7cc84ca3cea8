/* Spaces out the retries of something that keeps being refused. A zeroed one allows a try now. */
#pragma once

#include "replication/base/base.h"

enum { BACKOFF_MS_MAX = 200 };

struct backoff {
    uint64_t until_ms;
    uint64_t delay_ms;
};

/* Refusals that arrive while it is already waiting count as one. */
static inline void backoff_refused(struct backoff *backoff, uint64_t now_ms)
{
    if (now_ms < backoff->until_ms)
        return;
    backoff->delay_ms = MIN(backoff->delay_ms + backoff->delay_ms / 2 + 1, BACKOFF_MS_MAX);
    backoff->until_ms = now_ms + backoff->delay_ms;
}
