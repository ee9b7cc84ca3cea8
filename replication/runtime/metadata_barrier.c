#include "replication/runtime/metadata_barrier.h"

#include "replication/runtime/runtime.h"

struct metadata_barrier {
    struct runtime *runtime;
    struct call *call;
    uint64_t index;
    uint64_t began_ms;
    struct wait wait;
};

static bool all_applied(const struct wait *wait)
{
    const struct metadata_barrier *barrier = CONTAINER_OF(wait, struct metadata_barrier, wait);
    const struct runtime *runtime = barrier->runtime;
    NODESET_FOREACH(id, runtime->metadata->live & ~nodeset_of(runtime->host.self)) {
        const struct peer *peer = &runtime->peers[id];
        if (peer->applied < barrier->index && !peer->refused &&
            runtime_now(runtime) < peer->heard_ms + OUTAGE_TIMEOUT_MS)
            return false;
    }
    return true;
}

static void on_wait_end(struct wait *wait, int rc)
{
    struct metadata_barrier *barrier = CONTAINER_OF(wait, struct metadata_barrier, wait);
    struct runtime *runtime = barrier->runtime;
    wait->deadline_ms =
        barrier->began_ms + OUTAGE_TIMEOUT_MS + 2 * (uint64_t)peers_disk_allowance_ms(runtime);
    if (rc == -ETIMEDOUT && runtime_now(runtime) < wait->deadline_ms) {
        wait_start(runtime, wait);
        return;
    }

    /* The change is made, whoever has heard of it. */
    struct call *call = barrier->call;
    free(barrier);
    call_finish(call, 0);
}

void metadata_barrier_start(struct runtime *runtime, struct call *call)
{
    struct metadata_barrier *barrier = memory_resize(NULL, sizeof *barrier);
    *barrier = (struct metadata_barrier){
        .runtime = runtime,
        .call = call,
        .index = runtime->metadata->index,
        .began_ms = runtime_now(runtime),
        .wait = {.deadline_ms = runtime_now(runtime) + OUTAGE_TIMEOUT_MS,
                 .over = all_applied,
                 .done = on_wait_end},
    };
    runtime->polls.wanted_index = barrier->index;
    runtime->polls.wanted_until_ms =
        barrier->wait.deadline_ms + 2 * (uint64_t)peers_disk_allowance_ms(runtime);
    call->interrupt = NULL;
    wait_start(runtime, &barrier->wait);
}
