/* A request to the node whose answer may take a while. The caller embeds one in its own state,
 * zeroed but for `done`, and keeps it until that has run. */
#pragma once

#include "replication/base/problem.h"

struct call {
    /* Runs exactly once, perhaps before the function that took the call returns. `rc` is 0 or a
     * negative errno. It may free the call or reuse it, start other calls, and close handles.
     * It may be NULL if the caller only looks at `pending`. */
    void (*done)(struct call *call, int rc);
    bool pending; /* From call_begin() until just before done() runs. */

    /* The request that it serves, if a restart would repeat that; or 0. The commands that are
     * submitted with such a call are applied once: see runtime/saved_commands.h. */
    uint64_t unique;

    /* Results. Each function says which it sets. Pointers are valid only during done(). */
    uint64_t id;
    uint64_t size;
    int64_t mtime_ns;
    struct slice bytes;
    const struct problem *problem; /* On failure, unless the errno says it all. */

    /* For whoever holds the call. */
    void (*interrupt)(struct call *call);
    void *holder;
};

/* Readies a call that its owner makes again and again, one at a time. */
static inline struct call *call_begin(struct call *call, void (*done)(struct call *call, int rc))
{
    assert(!call->pending);
    *call = (struct call){.done = done, .pending = true};
    return call;
}

static inline void call_finish(struct call *call, int rc)
{
    call->interrupt = NULL;
    call->problem = NULL;
    call->pending = false;
    if (call->done)
        call->done(call, rc);
}

static inline void call_fail(struct call *call, const struct problem *problem)
{
    call->interrupt = NULL;
    call->problem = problem;
    call->pending = false;
    if (call->done)
        call->done(call, problem->code);
}

/* Ends a call early, because its caller is dying. A write or a command of which nothing was sent
 * ends with -EINTR, any other with -ETIMEDOUT. Calls that end within a second or so anyway are
 * left to do that. */
static inline void call_interrupt(struct call *call)
{
    if (call->interrupt)
        call->interrupt(call);
}
