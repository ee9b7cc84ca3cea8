#include "replication/runtime/peers.h"

#include "replication/runtime/clocks.h"
#include "replication/runtime/runtime.h"

enum {
    HEARTBEAT_MS_MAX = 200,
    HEARTBEATS_PER_TIMEOUT = 5,

    /* A node that applies nothing for this long, though others are ahead, is stuck. */
    BEHIND_MS_MAX = 5000,

    SYNC_MS_NEGLIGIBLE = 25,
    SYNCS_IN_A_ROW = 4, /* A quorum may store a vote, entries and a snapshot before it answers. */
};

uint64_t peers_heartbeat_interval_ms(const struct runtime *runtime)
{
    return MAX(MIN(runtime->options.timeout_ms / HEARTBEATS_PER_TIMEOUT, HEARTBEAT_MS_MAX), 1);
}

nodeset peers_others(const struct runtime *runtime)
{
    nodeset known = runtime->roster.members | runtime->host.linked;
    return known & ~roster_shut_out(&runtime->roster) & ~nodeset_of(runtime->host.self);
}

uint32_t peers_disk_allowance_ms(const struct runtime *runtime)
{
    uint32_t sync_ms = 0;
    NODESET_FOREACH(id, runtime->roster.members) {
        const struct node_health *health = &runtime->peers[id].health;
        if (health->sync_ms > MAX(sync_ms, SYNC_MS_NEGLIGIBLE) && !health->disk_hung &&
            peers_answering(runtime, id))
            sync_ms = health->sync_ms;
    }
    return SYNCS_IN_A_ROW * sync_ms;
}

bool peers_self_stalled(const struct runtime *runtime)
{
    uint64_t limit_ms = MAX(runtime->options.timeout_ms, BEHIND_MS_MAX);
    return runtime->peers[runtime->host.self].health.disk_hung ||
           (runtime->behind_ms && runtime_now(runtime) > runtime->behind_ms + limit_ms +
                                                             peers_disk_allowance_ms(runtime));
}

void peers_start(struct runtime *runtime)
{
    runtime->in_touch_ms = runtime_now(runtime);
    for (node_id id = 1; id <= NODES_MAX; id++)
        runtime->peers[id].heard_ms = runtime->peers[id].unlinked_ms = runtime->in_touch_ms;
}

void peers_forget(struct runtime *runtime, node_id id)
{
    struct peer *peer = &runtime->peers[id];
    peer->applied = peer->incarnation = 0;
    peer->refused = peer->stalled = false;
    peer->health = (struct node_health){0};
}

void peers_send_heartbeats(struct runtime *runtime)
{
    runtime->heartbeat_ms = 0;
    runtime->again = true;
}

void peers_on_heard(struct runtime *runtime, node_id id, const struct message *message)
{
    struct peer *peer = &runtime->peers[id];
    peer->heard_ms = runtime_now(runtime);
    if (message->type == MESSAGE_REPLY)
        peer->reply_ms = peer->heard_ms;
    if (message_traffic(message) == TRAFFIC_READ)
        peer->read_ms = peer->heard_ms;
    peer->applied = MAX(peer->applied, message->index);
    runtime->highest_index = MAX(runtime->highest_index, message->index);
    runtime->names_index = MAX(runtime->names_index, MIN(message->names_index, message->index));
    if (message->index > runtime->metadata->index && !runtime->behind_ms)
        runtime->behind_ms = peer->heard_ms;

    if (message->type == MESSAGE_HEARTBEAT) {
        peer->applied = message->index; /* It may have restarted with less. */
        peer->incarnation = message->heartbeat.incarnation;
        peer->stalled = message->heartbeat.stalled;
        if (message->heartbeat.health.sync_ms > MAX(peer->health.sync_ms, SYNC_MS_NEGLIGIBLE))
            peers_review_soon(runtime);
        peer->health = message->heartbeat.health;
        clocks_on_heartbeat(runtime, id, peer->health.clock);

        /* Live but stalled, or fenced but well: its state should change. */
        if (peer->stalled == nodeset_has(runtime->metadata->live, id))
            peers_review_soon(runtime);
    }
}

void peers_review_soon(struct runtime *runtime)
{
    runtime->review_ms = 0;
    runtime->again = true;
}

void peers_discount_pause(struct runtime *runtime, uint64_t pause_ms)
{
    uint64_t now_ms = runtime_now(runtime);
    NODESET_FOREACH(id, peers_others(runtime))
        runtime->peers[id].heard_ms = MIN(runtime->peers[id].heard_ms + pause_ms, now_ms);
    if (runtime->behind_ms)
        runtime->behind_ms = MIN(runtime->behind_ms + pause_ms, now_ms);
    runtime->in_touch_ms = MIN(runtime->in_touch_ms + pause_ms, now_ms);
}

uint64_t peers_silent_since(const struct runtime *runtime, node_id peer)
{
    uint64_t heard_ms =
        peer == runtime->host.self ? runtime_now(runtime) : runtime->peers[peer].heard_ms;
    return heard_ms + HEARTBEAT_MS_MAX;
}

static bool heard_lately(const struct runtime *runtime, node_id peer)
{
    return runtime_now(runtime) < peers_silent_since(runtime, peer) + OUTAGE_TIMEOUT_MS;
}

bool peers_in_touch(const struct runtime *runtime)
{
    if (runtime->client)
        return runtime->controller && heard_lately(runtime, runtime->polls.home);
    return runtime->host.registered && nodeset_has(runtime->metadata->live, runtime->host.self) &&
           runtime->controller && heard_lately(runtime, runtime->controller);
}

bool peers_answering(const struct runtime *runtime, node_id id)
{
    const struct peer *peer = &runtime->peers[id];
    return id == runtime->host.self ||
           (!peer->refused && runtime_now(runtime) < peer->heard_ms + runtime->options.timeout_ms);
}

nodeset peers_up(const struct runtime *runtime)
{
    nodeset up = 0;
    NODESET_FOREACH(id, runtime->metadata->live) {
        bool reached = id == runtime->host.self ? runtime->host.registered
                                                : runtime->peers[id].linked[LANE_CONTROL];
        if (reached && peers_answering(runtime, id))
            up |= nodeset_of(id);
    }
    return up;
}

nodeset peers_stalled(const struct runtime *runtime)
{
    nodeset stuck = peers_self_stalled(runtime) ? nodeset_of(runtime->host.self) : 0;
    NODESET_FOREACH(id, peers_others(runtime)) {
        const struct peer *peer = &runtime->peers[id];
        if (peers_answering(runtime, id) ? peer->stalled
                                         : peer->health.fell_silent && !peer->refused)
            stuck |= nodeset_of(id);
    }
    return stuck;
}
