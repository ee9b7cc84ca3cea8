/* Liveness. Every node sends heartbeats to every other, so whichever becomes the controller already
 * knows how long each has been silent. A wrong guess here costs time, never data. */
#include "replication/node/internal.h"

enum {
    HEARTBEAT_MS_MAX = 200,
    HEARTBEATS_PER_TIMEOUT = 5,

    /* A node that applies nothing for this long, though others are ahead, is stuck. */
    BEHIND_MS_MAX = 5000,
};

uint64_t peers_heartbeat_interval_ms(const struct node *node)
{
    return MAX(MIN(node->options.timeout_ms / HEARTBEATS_PER_TIMEOUT, HEARTBEAT_MS_MAX), 1);
}

/* Including any that this node has a link to, and is too far behind to know. */
static nodeset others(const struct node *node)
{
    nodeset known = node->members.roster.members | node->host.linked;
    return known & ~roster_shut_out(&node->members.roster) & ~nodeset_of(node->host.self);
}

static bool stalled(const struct node *node)
{
    uint64_t limit_ms = MAX(node->options.timeout_ms, BEHIND_MS_MAX);
    return node->overdue_flushes > 0 ||
           (node->behind_ms && node_now(node) > node->behind_ms + limit_ms);
}

void peers_start(struct node *node)
{
    node->touch_ms = node_now(node);
    for (node_id id = 1; id <= NODES_MAX; id++) {
        node->peers[id].node = node;
        node->peers[id].heard_ms = node->peers[id].unlinked_ms = node->touch_ms;
    }
}

void peers_send_heartbeat(struct node *node, node_id peer)
{
    /* The peer may never hear from a node that has gone, or that it cannot reach. */
    struct buffer versions = {0};
    if (node->peers[peer].told_live != node->metadata->live)
        versions_encode_peers(node, &versions);
    node->peers[peer].told_live = node->metadata->live;

    struct message message = {
        .type = MESSAGE_HEARTBEAT,
        .heartbeat =
            {
                .incarnation = node->host.incarnation,
                .stalled = stalled(node),
                .version = node->versions.durable,
                .your_version = versions_known(node, peer),
                .pause_count = node->pause.count,
                .your_pause_count = node->peers[peer].pause_count,
                .health = cluster_status_own_node_health(node),
            },
        .payload = buffer_slice(&versions),
    };
    links_send(node, peer, &message);
    buffer_free(&versions);
}

void peers_send_heartbeats(struct node *node)
{
    node->heartbeat_ms = 0;
    node->again = true;
}

void peers_on_linked(struct node *node, node_id id)
{
    /* It may be another process, which must not be taken for the one that was fenced. */
    struct peer *peer = &node->peers[id];
    peer->incarnation = peer->pause_count = 0;
    peer->told_live = ~node->metadata->live;
    peers_send_heartbeat(node, id);
}

void peers_on_heard(struct node *node, node_id id, const struct message *message)
{
    struct peer *peer = &node->peers[id];
    peer->heard_ms = node_now(node);
    peer->applied = MAX(peer->applied, message->index);
    node->highest_index = MAX(node->highest_index, message->index);
    if (message->index > node->metadata->index && !node->behind_ms)
        node->behind_ms = peer->heard_ms;

    if (message->type == MESSAGE_HEARTBEAT) {
        peer->applied = message->index; /* It may have restarted with less. */
        peer->incarnation = message->heartbeat.incarnation;
        peer->stalled = message->heartbeat.stalled;
        peer->health = message->heartbeat.health;
        clocks_on_heartbeat(node, id, peer->health.clock);
        if (peer->stalled == nodeset_has(node->metadata->live, id))
            peers_review_soon(node);
    }
}

void peers_review_soon(struct node *node)
{
    node->review_ms = 0;
    node->again = true;
}

void peers_excuse(struct node *node, uint64_t pause_ms)
{
    uint64_t now_ms = node_now(node);
    NODESET_FOREACH(id, others(node))
        node->peers[id].heard_ms = MIN(node->peers[id].heard_ms + pause_ms, now_ms);
    if (node->behind_ms)
        node->behind_ms = MIN(node->behind_ms + pause_ms, now_ms);
    node->touch_ms = MIN(node->touch_ms + pause_ms, now_ms);
}

uint64_t peers_silent_since(const struct node *node, node_id peer)
{
    uint64_t heard_ms = peer == node->host.self ? node_now(node) : node->peers[peer].heard_ms;
    return heard_ms + HEARTBEAT_MS_MAX;
}

static bool heard_lately(const struct node *node, node_id peer)
{
    return node_now(node) < peers_silent_since(node, peer) + OUTAGE_TIMEOUT_MS;
}

bool peers_in_touch(const struct node *node)
{
    return node->host.registered && nodeset_has(node->metadata->live, node->host.self) &&
           node->controller && heard_lately(node, node->controller);
}

static bool answering(const struct node *node, node_id id)
{
    const struct peer *peer = &node->peers[id];
    return id == node->host.self ||
           (!peer->refused && node_now(node) < peer->heard_ms + node->options.timeout_ms);
}

nodeset node_up(const struct node *node)
{
    nodeset up = 0;
    NODESET_FOREACH(id, node->metadata->live) {
        bool reached =
            id == node->host.self ? node->host.registered : node->peers[id].linked[LANE_CONTROL];
        if (reached && answering(node, id))
            up |= nodeset_of(id);
    }
    return up;
}

nodeset peers_stalled(const struct node *node)
{
    nodeset stuck = stalled(node) ? nodeset_of(node->host.self) : 0;
    NODESET_FOREACH(id, others(node)) {
        if (node->peers[id].stalled && answering(node, id))
            stuck |= nodeset_of(id);
    }
    return stuck;
}

static void on_node_state_set(struct call *call, int rc)
{
    (void)rc;
    struct peer *peer = CONTAINER_OF(call, struct peer, proposal);
    peer->proposing = false;
    peers_review_soon(peer->node);
}

/* The controller's duty: a node that is gone, silent or stuck is fenced, and one that is well again
 * is let back in. */
static void judge(struct node *node, node_id id)
{
    struct peer *peer = &node->peers[id];
    const struct meta_node *meta = node->metadata->nodes[id];
    bool own = id == node->host.self;
    bool same_run = own || peer->incarnation == meta->incarnation;
    bool well = answering(node, id) && !(own ? stalled(node) : same_run && peer->stalled);
    bool fence = meta->state == NODE_LIVE && !well;
    bool unfence =
        meta->state == NODE_FENCED && well && same_run && (own || peer->linked[LANE_CONTROL]);
    if (peer->proposing || !(fence || unfence))
        return;

    struct command command = {
        .type = COMMAND_SET_NODE_STATE,
        .node = id,
        .node_incarnation = meta->incarnation,
        .state = fence ? NODE_FENCED : NODE_LIVE,
    };
    peer->proposing = true;
    peer->proposal = (struct call){.done = on_node_state_set};
    proposals_submit(node, &command, &peer->proposal);
}

/* Returns when the next silence will have lasted too long. */
static uint64_t review(struct node *node, uint64_t now_ms)
{
    uint64_t next_ms = NEVER;
    NODESET_FOREACH(id, node->metadata->members | others(node)) {
        struct peer *peer = &node->peers[id];
        if (node->controller == node->host.self && node->host.registered &&
            node->metadata->nodes[id])
            judge(node, id);
        else if (peer->proposing)
            node_interrupt(&peer->proposal); /* Its successor judges for itself. */
        if (id == node->host.self)
            continue;

        /* TCP would take minutes to give up on a cut link, and to notice that it has healed. */
        uint64_t limit_ms = peer->heard_ms + node->options.timeout_ms;
        if (now_ms < limit_ms)
            next_ms = MIN(next_ms, limit_ms);
        else if (peer->linked[LANE_CONTROL])
            node->options.network->reset(node->options.network, id);
    }
    return next_ms;
}

uint64_t peers_step(struct node *node)
{
    uint64_t now_ms = node_now(node);
    if (now_ms >= node->heartbeat_ms) {
        NODESET_FOREACH(id, others(node))
            peers_send_heartbeat(node, id);
        node->heartbeat_ms = now_ms + peers_heartbeat_interval_ms(node);
        expiry_review(node);
        clocks_review(node);
        node->review_ms = 0;
    }
    if (now_ms >= node->review_ms)
        node->review_ms = review(node, now_ms);
    if (peers_in_touch(node))
        node->touch_ms = MIN(peers_silent_since(node, node->controller), now_ms);
    return MIN(node->heartbeat_ms, node->review_ms);
}
