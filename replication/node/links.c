#include "replication/node/links.h"

#include "replication/node/dispatch.h"
#include "replication/node/heartbeats.h"
#include "replication/node/node.h"
#include "replication/node/node_partition.h"

/* A peer whose storage is an old or empty copy has forgotten votes and records. It gets only
 * heartbeats, which tell it so. One that our metadata does not list yet is trusted, as it may be
 * our only way to catch up. */
static bool genuine(const struct node *node, node_id peer, enum lane lane)
{
    return !nodeset_has(roster_shut_out(&node->runtime.roster), peer) &&
           (node->runtime.client || identity_check_genuine(node, peer, lane));
}

bool links_may_send(const struct node *node, node_id peer, enum message_type type)
{
    if (node->runtime.client)
        return peer != 0;
    return !identity_check_blocks(&node->identity_check, type) &&
           (peer == node->runtime.host.self || type == MESSAGE_HEARTBEAT ||
            genuine(node, peer, message_lane(type)));
}

static void reject(struct node *node, node_id peer)
{
    struct problem problem;
    problem_set(&problem, -EPROTO, "node %u sent a malformed message, and was disconnected",
                roster_number(&node->runtime.roster, peer));
    problem_remedy(&problem, "check that all nodes run the same version of isrfs");
    errors_add(&node->runtime, 0, NULL, &problem);
    network_reset_links(node->options.network, peer);
}

struct sender {
    struct node *node;
    node_id id;
};

static void handle(void *context, const struct message *message)
{
    const struct sender *sender = context;
    if (!runtime_stopped(&sender->node->runtime) &&
        !dispatch_message(sender->node, sender->id, message))
        reject(sender->node, sender->id);
}

/* Returns whether the frame holds a message to act on. */
static bool decode(struct node *node, node_id peer, enum lane lane, struct slice frame,
                   struct message *message)
{
    int rc = message_decode(frame, message);
    if (rc == 0 && message_lane(message->type) == lane) {
        peers_on_heard(&node->runtime, peer, message);
        return true;
    }
    if (rc != -ENOMSG)
        reject(node, peer);
    return false;
}

static void on_data(struct node *node, node_id peer, const struct message *message)
{
    struct runtime *runtime = &node->runtime;
    if (!peer_inbox_park(&runtime->peers[peer].inbox, message, runtime->metadata->index))
        handle(&(struct sender){node, peer}, message);
}

static void on_piece(struct node *node, node_id peer, const struct message *piece)
{
    struct buffer frame = {0};
    struct message message;
    int rc = peer_inbox_join(&node->runtime.peers[peer].inbox, piece, &frame);
    if (rc == -EPROTO)
        reject(node, peer);
    else if (rc == 0 && decode(node, peer, LANE_DATA, buffer_slice(&frame), &message))
        on_data(node, peer, &message);
    buffer_free(&frame);
}

static bool on_frame(void *context, node_id id, enum lane lane, struct slice frame)
{
    struct node *node = context;
    if (client_links_is_peer(id))
        return gateway_on_frame(node, id, frame);
    struct peer *peer = &node->runtime.peers[id];
    struct network *network = node->options.network;
    if (!genuine(node, id, lane) || runtime_stopped(&node->runtime))
        return true;

    /* A client's view comes on the same link. It parks only replies that it has asked for. */
    if (lane == LANE_DATA && !node->runtime.client && peer_inbox_full(&peer->inbox)) {
        peer->paused = true;
        return false;
    }

    struct message message;
    if (!decode(node, id, lane, frame, &message))
        return true;
    if (lane == LANE_CONTROL) {
        peer->control_bytes = network->state(network, id, lane).received_bytes;
        if (!node->runtime.client && identity_check_blocks(&node->identity_check, message.type))
            identity_check_hold(&node->identity_check, id, frame);
        else
            handle(&(struct sender){node, id}, &message);
    } else if (message.type == MESSAGE_PIECE) {
        on_piece(node, id, &message);
    } else {
        on_data(node, id, &message);
    }
    return true;
}

void links_step(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    if (node->released_index == runtime->metadata->index)
        return;
    node->released_index = runtime->metadata->index;
    NODESET_FOREACH(id, runtime->host.linked) {
        struct peer *peer = &runtime->peers[id];
        peer_inbox_release(&peer->inbox, runtime->metadata->index, handle,
                           &(struct sender){node, id});
        if (peer->paused && !peer_inbox_full(&peer->inbox)) {
            peer->paused = false;
            node->options.network->resume(node->options.network, id, LANE_DATA);
        }
    }
}

static void on_data_link(struct node *node, node_id id, bool up)
{
    struct runtime *runtime = &node->runtime;
    runtime->peers[id].paused = false;
    peer_inbox_clear(&runtime->peers[id].inbox);
    outbox_on_link(runtime, id);
    if (up && genuine(node, id, LANE_DATA)) {
        runtime->host.linked |= nodeset_of(id);
        runtime->peers[id].was_linked = true;
    } else if (nodeset_has(runtime->host.linked, id)) {
        runtime->host.linked &= ~nodeset_of(id);
        runtime->peers[id].unlinked_ms = runtime_now(runtime);
    } else {
        return;
    }

    rpcs_on_link(runtime, id);
    node_partitions_on_link(node, id, up);
}

static void on_peer_accepted(struct node *node, node_id id)
{
    storage_versions_mark_joined(node);
    members_review_soon(node);
    node_post_to_quorum(node, &(struct quorum_event){.kind = QUORUM_PEER_BACK, .peer = id});
    if (id == node->runtime.controller)
        proposals_resend(&node->runtime);
}

static void on_control_up(struct node *node, node_id id)
{
    struct runtime *runtime = &node->runtime;
    if (nodeset_has(roster_shut_out(&runtime->roster), id))
        return;
    heartbeats_on_linked(node, id);
    if (!genuine(node, id, LANE_CONTROL))
        return;
    runtime->peers[id].heard_ms = runtime_now(runtime);
    if (node->identity_check.passed)
        on_peer_accepted(node, id);
}

static void handle_held(struct node *node, node_id id)
{
    struct codec codec = codec_decoder(buffer_slice(&node->identity_check.held[id]));
    while (codec.input.size > 0) {
        struct slice frame;
        struct message message;
        codec_slice(&codec, &frame, codec.input.size);
        int rc = message_decode(frame, &message);
        assert(rc == 0); /* It was decoded as it came. */
        handle(&(struct sender){node, id}, &message);
    }
}

void links_on_identity_checked(struct node *node)
{
    proposals_resend(&node->runtime);
    for (node_id id = 1; id <= NODES_MAX; id++) {
        if (node->runtime.peers[id].linked[LANE_CONTROL] && genuine(node, id, LANE_CONTROL)) {
            on_peer_accepted(node, id);
            handle_held(node, id);
        }
    }
    identity_check_close(&node->identity_check);
}

/* On a client, one link to each node carries both lanes. */
static void on_uplink(struct node *node, const struct link_event *event)
{
    struct peer *peer = &node->runtime.peers[event->peer];
    bool up = event->change == LINK_UP;
    if (event->change == LINK_DRAINED)
        return;
    peer->refused = event->change == LINK_REFUSED;
    if (peer->refused)
        return;
    peer->linked[LANE_CONTROL] = peer->linked[LANE_DATA] = up;
    home_on_link(node, event->peer, up);
    on_data_link(node, event->peer, up);
}

static void on_node_link(struct node *node, const struct link_event *event)
{
    struct peer *peer = &node->runtime.peers[event->peer];
    if (event->change == LINK_UP)
        members_on_met(node, event->peer, event->lap);
    identity_check_on_link(node, event);
    reachability_on_link(node, event);
    if (event->change == LINK_RIVAL) {
        heartbeats_send(node, event->peer);
        return;
    }
    /* The step that ends this turn fills a link that has drained. */
    if (event->change == LINK_CONTESTED || event->change == LINK_DUPLICATE ||
        event->change == LINK_DRAINED || event->change == LINK_REACHED ||
        event->change == LINK_UNREACHED)
        return;
    if (event->change == LINK_DISOWNED) {
        members_on_removed(node);
        return;
    }
    if (event->change == LINK_REFUSED) {
        peer->refused = true;
        node_post_to_quorum(node,
                            &(struct quorum_event){.kind = QUORUM_PEER_GONE, .peer = event->peer});
        peers_review_soon(&node->runtime);
        return;
    }

    bool up = event->change == LINK_UP;
    peer->linked[event->lane] = up;

    /* The two lanes connect independently: one may report a refusal after the other is up again. */
    if (up && genuine(node, event->peer, event->lane))
        peer->refused = false;
    if (event->lane == LANE_DATA)
        on_data_link(node, event->peer, up);
    else if (up)
        on_control_up(node, event->peer);
}

static void on_link(void *context, const struct link_event *event)
{
    struct node *node = context;
    if (client_links_is_peer(event->peer))
        gateway_on_link(node, event);
    else if (node->runtime.client)
        on_uplink(node, event);
    else
        on_node_link(node, event);
}

static void on_problem(void *context, const struct problem *problem)
{
    struct node *node = context;
    if (node->runtime.client)
        home_on_problem(node, problem);
    else
        errors_add(&node->runtime, 0, NULL, problem);
}

struct network_receiver links_receiver(struct node *node)
{
    return (struct network_receiver){node, on_link, on_frame, on_problem};
}
