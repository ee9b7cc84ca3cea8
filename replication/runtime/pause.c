#include "replication/runtime/pause.h"

#include "replication/runtime/runtime.h"

/* After this the node counts as cut off, and serves what it holds. */
enum { CATCH_UP_MS_MAX = 5000 };

static void detect_pause(struct runtime *runtime)
{
    struct pause *pause = &runtime->pause;
    uint64_t now_ms = runtime_now(runtime);
    int64_t wall_ms = runtime->host.clock->wall_ns(runtime->host.clock) / NS_PER_MS;
    int64_t gap_ms = MAX((int64_t)(now_ms - pause->seen_ms), wall_ms - pause->seen_wall_ms);
    pause->seen_ms = now_ms;
    pause->seen_wall_ms = wall_ms;

    /* A running node steps at least once in each heartbeat interval, so a longer gap is a pause. If
     * it was cut off before that, it has nobody to ask, and does not wait. */
    if (gap_ms <= (int64_t)peers_heartbeat_interval_ms(runtime) + PAUSE_MS_MIN ||
        !(pause->in_touch || pause->resumed_ms))
        return;
    pause->count++;
    pause->resumed_ms = now_ms;
    pause->answered = nodeset_of(runtime->host.self);
    peers_send_heartbeats(runtime);
}

bool pause_catching_up(struct runtime *runtime)
{
    detect_pause(runtime);
    return runtime->pause.resumed_ms != 0;
}

bool pause_on_heartbeat(struct runtime *runtime, node_id peer, const struct heartbeat *heartbeat)
{
    if (heartbeat->your_pause_count == runtime->pause.count)
        runtime->pause.answered |= nodeset_of(peer);
    bool paused = heartbeat->pause_count != runtime->peers[peer].pause_count;
    runtime->peers[peer].pause_count = heartbeat->pause_count;
    return paused;
}

/* When to stop waiting, unless more is heard. */
static uint64_t catch_up_deadline(const struct runtime *runtime)
{
    const struct pause *pause = &runtime->pause;
    nodeset silent = 0;
    NODESET_FOREACH(id, (runtime->metadata->live | runtime->metadata->voters) & ~pause->answered)
        silent |= runtime->peers[id].refused ? 0 : nodeset_of(id);

    /* A majority of the voters knows of every command that was committed meanwhile. Once one has
     * answered, live nodes that are still silent get only a short wait. */
    bool majority = nodeset_is_majority(pause->answered, runtime->metadata->voters);
    if (runtime->metadata->index < runtime->highest_index || (silent && !majority))
        return pause->resumed_ms + CATCH_UP_MS_MAX;
    return silent & runtime->metadata->live ? pause->resumed_ms + OUTAGE_TIMEOUT_MS : 0;
}

uint64_t pause_step(struct runtime *runtime, bool *caught_up)
{
    *caught_up = false;
    struct pause *pause = &runtime->pause;
    bool catching_up = pause_catching_up(runtime);
    pause->in_touch = runtime_now(runtime) < runtime->in_touch_ms + OUTAGE_TIMEOUT_MS;
    if (!catching_up)
        return NEVER;
    uint64_t due_ms = catch_up_deadline(runtime);
    if (runtime_now(runtime) < due_ms)
        return due_ms;

    pause->resumed_ms = 0;
    *caught_up = true;
    local_partitions_wake_all(runtime);
    runtime->again = true;
    return NEVER;
}
