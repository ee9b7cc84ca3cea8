#include "replication/runtime/pause.h"

#include "replication/node/internal.h"

/* After this the node counts as cut off, and serves what it holds. */
enum { CATCH_UP_MS_MAX = 5000 };

static void watch_clocks(struct node *node)
{
    struct pause *pause = &node->pause;
    uint64_t now_ms = node_now(node);
    int64_t wall_ms = node->host.clock->wall_ns(node->host.clock) / NS_PER_MS;
    int64_t gap_ms = MAX((int64_t)(now_ms - pause->seen_ms), wall_ms - pause->seen_wall_ms);
    pause->seen_ms = now_ms;
    pause->seen_wall_ms = wall_ms;

    /* A running node steps for each heartbeat. One that was cut off already has nobody to ask. */
    if (gap_ms <= (int64_t)peers_heartbeat_interval_ms(node) + PAUSE_MS_MIN ||
        !(pause->in_touch || pause->resumed_ms))
        return;
    pause->count++;
    pause->resumed_ms = now_ms;
    pause->answered = nodeset_of(node->host.self);
    peers_send_heartbeats(node);
}

bool pause_catching_up(struct node *node)
{
    watch_clocks(node);
    return node->pause.resumed_ms != 0;
}

void pause_on_heartbeat(struct node *node, node_id peer, const struct heartbeat *heartbeat)
{
    if (heartbeat->your_pause_count == node->pause.count)
        node->pause.answered |= nodeset_of(peer);
    if (heartbeat->pause_count != node->peers[peer].pause_count) {
        node->peers[peer].pause_count = heartbeat->pause_count;
        peers_send_heartbeat(node, peer);
    }
}

/* When to stop waiting, unless more is heard. */
static uint64_t end_ms(const struct node *node)
{
    const struct pause *pause = &node->pause;
    nodeset silent = 0;
    NODESET_FOREACH(id, (node->metadata->live | node->metadata->voters) & ~pause->answered)
        silent |= node->peers[id].refused ? 0 : nodeset_of(id);

    /* Whatever was decided meanwhile, a majority knows of it. */
    bool majority = nodeset_is_majority(pause->answered, node->metadata->voters);
    if (node->metadata->index < node->highest_index || (silent && !majority))
        return pause->resumed_ms + CATCH_UP_MS_MAX;
    return silent & node->metadata->live ? pause->resumed_ms + OUTAGE_TIMEOUT_MS : 0;
}

uint64_t pause_step(struct node *node)
{
    struct pause *pause = &node->pause;
    bool catching_up = pause_catching_up(node);
    pause->in_touch = node_now(node) < node->touch_ms + OUTAGE_TIMEOUT_MS;
    if (!catching_up)
        return NEVER;
    uint64_t due_ms = end_ms(node);
    if (node_now(node) < due_ms)
        return due_ms;

    /* Questions that timed out in the pause say nothing of whether a leader answers now. */
    pause->resumed_ms = 0;
    for (struct local *local = node->locals; local; local = local->hh.next)
        leader_probe_cancel(local);
    local_wake_all(node);
    node->again = true;
    return NEVER;
}
