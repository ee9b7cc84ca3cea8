#include "replication/runtime/data_lanes.h"

#include "replication/runtime/runtime.h"

enum {
    /* TCP stands still for this long only after four losses of one packet. */
    STILL_MS_MIN = 3000,
    PROBE_INTERVAL_MS = 1000,
};

static uint64_t still_ms_max(const struct runtime *runtime)
{
    return MAX(runtime->options.timeout_ms, STILL_MS_MIN);
}

static struct link_state state_of(const struct runtime *runtime, node_id peer)
{
    return runtime->options.network->state(runtime->options.network, peer, LANE_DATA);
}

static void record(struct runtime *runtime, node_id id, nodeset blocked_from)
{
    struct data_lanes *lanes = &runtime->data_lanes;
    lanes->of[id].blocked_from = blocked_from;
    lanes->reporters &= ~nodeset_of(id);
    lanes->reporters |= blocked_from ? nodeset_of(id) : 0;
}

static nodeset own_report(const struct runtime *runtime)
{
    return runtime->data_lanes.of[runtime->host.self].blocked_from;
}

void data_lanes_fill_heartbeat(const struct runtime *runtime, node_id peer,
                               struct heartbeat *heartbeat)
{
    heartbeat->data_bytes = state_of(runtime, peer).sent_bytes;
    heartbeat->blocked_from = own_report(runtime);
}

static void on_blocked(struct runtime *runtime, node_id peer)
{
    /* TCP would wait for minutes between its tries, and so be slow to notice a repair. */
    runtime->options.network->reset(runtime->options.network, peer, LANE_DATA);
    if (nodeset_has(own_report(runtime), peer))
        return;
    record(runtime, runtime->host.self, own_report(runtime) | nodeset_of(peer));
    peers_send_heartbeats(runtime);

    struct problem problem;
    problem_set(&problem, -ETIMEDOUT, "heartbeats come from node %u, but its data does not",
                roster_number(&runtime->roster, peer));
    problem_remedy(&problem, BLOCKED_LANE_REMEDY);
    errors_add(runtime, 0, NULL, &problem);
}

void data_lanes_on_heartbeat(struct runtime *runtime, node_id peer,
                             const struct heartbeat *heartbeat)
{
    struct data_lane *lane = &runtime->data_lanes.of[peer];
    record(runtime, peer, heartbeat->blocked_from);

    uint64_t now_ms = runtime_now(runtime);
    uint64_t received_bytes = state_of(runtime, peer).received_bytes;
    bool owed = !runtime->peers[peer].linked[LANE_DATA] || heartbeat->data_bytes > received_bytes;
    bool still = owed && received_bytes == lane->received_bytes && !runtime->peers[peer].paused;

    /* A gap in the heartbeats is no evidence against the data lane alone. */
    uint64_t gap_ms = now_ms - lane->heartbeat_ms;
    lane->still_ms = still && gap_ms < STILL_MS_MIN / 2 ? lane->still_ms + gap_ms : 0;
    if (owed && received_bytes > lane->received_bytes)
        runtime->peers[peer].data_ms = now_ms;
    lane->received_bytes = received_bytes;
    lane->heartbeat_ms = now_ms;
    if (lane->still_ms >= still_ms_max(runtime)) {
        lane->still_ms = 0;
        on_blocked(runtime, peer);
    }
}

void data_lanes_on_probe(struct runtime *runtime, node_id peer)
{
    record(runtime, runtime->host.self, own_report(runtime) & ~nodeset_of(peer));
}

nodeset data_lanes_blocked(const struct runtime *runtime, node_id id)
{
    const struct data_lanes *lanes = &runtime->data_lanes;
    if (!lanes->reporters || !peers_answering(runtime, id))
        return 0;
    nodeset blocked = 0;
    NODESET_FOREACH(other, runtime->metadata->members & ~nodeset_of(id)) {
        if ((nodeset_has(lanes->of[id].blocked_from, other) ||
             nodeset_has(lanes->of[other].blocked_from, id)) &&
            peers_answering(runtime, other))
            blocked |= nodeset_of(other);
    }
    return blocked;
}

static uint32_t blocked_count(const struct runtime *runtime, node_id id)
{
    return nodeset_count(data_lanes_blocked(runtime, id) & runtime->metadata->live);
}

void data_lanes_review(struct runtime *runtime)
{
    static const uint8_t padding[PROBE_BYTES];
    struct data_lanes *lanes = &runtime->data_lanes;
    uint64_t now_ms = runtime_now(runtime);
    nodeset suspects = 0;
    NODESET_FOREACH(id, runtime->metadata->live)
        suspects |= blocked_count(runtime, id) ? nodeset_of(id) : 0;
    if (!suspects || !lanes->blocked_ms)
        lanes->blocked_ms = suspects ? now_ms : 0;

    node_id self = runtime->host.self;
    nodeset probed = nodeset_has(suspects, self) ? peers_others(runtime)
                                                 : suspects | data_lanes_blocked(runtime, self);
    if (!probed || now_ms < lanes->probed_ms + PROBE_INTERVAL_MS)
        return;
    lanes->probed_ms = now_ms;
    NODESET_FOREACH(id, probed)
        outbox_send(runtime, id,
                    &(struct message){.type = MESSAGE_PROBE, .payload = {padding, sizeof padding}});
}

/* Of the live nodes, the one with the most blocked lanes is fenced, and then they are counted
 * again. If only one lane is blocked, either end will do, once the probes have had their time. */
bool data_lanes_at_fault(const struct runtime *runtime, node_id id)
{
    uint32_t count = blocked_count(runtime, id);
    if (count == 0 || !nodeset_has(runtime->metadata->live, id))
        return count > 0;

    uint64_t blocked_ms = runtime->data_lanes.blocked_ms;
    uint64_t probing_ms = still_ms_max(runtime) + (uint64_t)2 * PROBE_INTERVAL_MS;
    if (count == 1 && (!blocked_ms || runtime_now(runtime) < blocked_ms + probing_ms))
        return false;
    NODESET_FOREACH(other, runtime->metadata->live) {
        uint32_t others = blocked_count(runtime, other);
        if (others > count || (others == count && other > id))
            return false;
    }
    return true;
}
