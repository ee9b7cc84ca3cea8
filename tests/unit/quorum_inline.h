/* Runs a quorum's syncs in line, for tests that have no thread for them. */
#pragma once

#include "replication/quorum/quorum.h"

static inline uint64_t quorum_step_inline(struct quorum *quorum, uint64_t now_ms)
{
    for (;;) {
        uint64_t deadline_ms = quorum_step(quorum, now_ms);
        if (!quorum_must_sync(quorum))
            return deadline_ms;
        quorum_sync(quorum);
    }
}
