#include "replication/node/heartbeats.h"

#include "replication/node/disk_watch.h"
#include "replication/node/node.h"
#include "replication/node/status.h"
#include "replication/runtime/clocks.h"

static void send_heartbeat(struct node *node, node_id peer, bool first)
{
    struct runtime *runtime = &node->runtime;

    /* On a new link, and when the live nodes change, pass on all storage versions that we know. The
     * peer may never hear them from a node that has gone, or that it cannot reach. */
    struct buffer payload = {0};
    struct codec codec = codec_encoder(&payload);
    if (first || runtime->peers[peer].versions_sent_live != runtime->metadata->live)
        storage_versions_encode_peers(node, &codec);
    if (first)
        committed_points_encode(node, peer, &codec);
    runtime->peers[peer].versions_sent_live = runtime->metadata->live;

    struct message message = {
        .type = MESSAGE_HEARTBEAT,
        .heartbeat =
            {
                .incarnation = runtime->host.incarnation,
                .stalled = peers_self_stalled(runtime),
                .version = storage_versions_own(node, peer),
                .your_version = storage_versions_known(node, peer, LANE_CONTROL),
                .rivalled = nodeset_has(node->identity_check.rivalled, peer),
                .pause_count = runtime->pause.count,
                .your_pause_count = runtime->peers[peer].pause_count,
                .health = status_own_health(node),
                .offered = forwarding_offer(node),
            },
        .payload = buffer_slice(&payload),
    };
    data_lanes_fill_heartbeat(runtime, peer, &message.heartbeat);
    outbox_send(runtime, peer, &message);
    node->identity_check.rivalled &= ~nodeset_of(peer);
    buffer_free(&payload);
}

void heartbeats_send(struct node *node, node_id peer)
{
    send_heartbeat(node, peer, false);
}

void heartbeats_on_linked(struct node *node, node_id id)
{
    /* It may be another process, which must not be taken for the one that was fenced. */
    struct peer *peer = &node->runtime.peers[id];
    peer->incarnation = peer->pause_count = 0;
    peer->control_bytes = 0;
    send_heartbeat(node, id, true);
}

/* On a slow link, heartbeats may wait behind a part of a snapshot for longer than the timeout. */
static void hear_unfinished_frame(struct node *node, node_id id, uint64_t now_ms)
{
    struct peer *peer = &node->runtime.peers[id];
    struct network *network = node->options.network;
    if (!peer->control_bytes)
        return;
    uint64_t received_bytes = network->state(network, id, LANE_CONTROL).received_bytes;
    if (received_bytes > peer->control_bytes) {
        peer->control_bytes = received_bytes;
        peer->heard_ms = now_ms;
    }
}

/* A disk that hangs in a write stops its node's loop, which then cannot say so. */
static void give_up_on(struct node *node, node_id id)
{
    struct network *network = node->options.network;
    node->runtime.peers[id].health.fell_silent |= network->host_answers(network, id);
    network_reset_links(network, id);
}

/* Returns when the next peer will have been silent for too long. */
static uint64_t review(struct node *node, uint64_t now_ms)
{
    struct runtime *runtime = &node->runtime;
    uint64_t next_ms = NEVER;
    NODESET_FOREACH(id, runtime->metadata->members | peers_others(runtime)) {
        const struct peer *peer = &runtime->peers[id];
        hear_unfinished_frame(node, id, now_ms);
        fencing_review(&node->controller, id);
        if (id == runtime->host.self)
            continue;

        /* TCP would take minutes to give up on a cut link, and to notice that it has healed. */
        uint64_t limit_ms = peer->heard_ms + node->options.timeout_ms;
        if (now_ms < limit_ms)
            next_ms = MIN(next_ms, limit_ms);
        else if (peer->linked[LANE_CONTROL])
            give_up_on(node, id);
    }
    return next_ms;
}

uint64_t heartbeats_step(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    uint64_t now_ms = runtime_now(runtime);
    if (now_ms >= runtime->heartbeat_ms) {
        disk_watch_review(node);
        NODESET_FOREACH(id, peers_others(runtime))
            heartbeats_send(node, id);
        runtime->heartbeat_ms = now_ms + peers_heartbeat_interval_ms(runtime);
        certificate_expiry_review(node);
        clocks_review(runtime);
        data_lanes_review(runtime);
        reachability_review(node);
        runtime->review_ms = 0;
    }
    if (now_ms >= runtime->review_ms) {
        disk_watch_pass_on(node);
        runtime->review_ms = review(node, now_ms);
    }
    if (peers_in_touch(runtime))
        runtime->in_touch_ms = MIN(peers_silent_since(runtime, runtime->controller), now_ms);
    return MIN(runtime->heartbeat_ms, runtime->review_ms);
}
