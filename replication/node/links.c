/* Messages in and out, and the services that partitions get from their node. */
#include <utlist.h>

#include "replication/node/internal.h"
#include "replication/partition/leader.h"

/* Raft repeats what it does not hear back about, so a peer that reads nothing is sent no more. */
#define CONTROL_BACKLOG_BYTES_MAX ((size_t)QUORUM_SNAPSHOT_BYTES_MAX + (size_t)8 * MIB)

struct loopback {
    struct loopback *prev, *next;
    struct message message; /* Its payload follows this structure. */
};

static struct node *node_of(struct partition_host *host)
{
    return CONTAINER_OF(host, struct node, host);
}

/* A peer with a false past has forgotten votes and records: it is only told so. One that is newer
 * than our metadata is believed, as it may be the only way to catch up. */
static bool genuine(const struct node *node, node_id peer, enum lane lane)
{
    return !nodeset_has(roster_shut_out(&node->members.roster), peer) &&
           identity_check_genuine(node, peer, lane);
}

static bool awaits_identity_check(const struct node *node, enum message_type type)
{
    return !node->identity_check.passed && (type == MESSAGE_RAFT || type == MESSAGE_PROPOSE);
}

static void post_quorum(struct node *node, enum quorum_event_kind kind, node_id peer,
                        struct slice bytes)
{
    struct quorum_event note = {.kind = kind, .peer = peer, .bytes = bytes};
    node->options.quorum.post(node->options.quorum.context, &note);
}

/* Returns whether the message made sense. */
static bool dispatch(struct node *node, node_id from, const struct message *message)
{
    struct command command;
    if (awaits_identity_check(node, message->type))
        return true;
    switch (message->type) {
    case MESSAGE_HEARTBEAT:
        pause_on_heartbeat(node, from, &message->heartbeat);
        return identity_check_on_heartbeat(node, from, message);
    case MESSAGE_RAFT:
        post_quorum(node, QUORUM_MESSAGE, from, message->payload);
        return true;
    case MESSAGE_PROPOSE:
        if (command_decode(message->payload, &command) < 0 || command.origin != from)
            return false;
        post_quorum(node, QUORUM_PROPOSE, from, message->payload);
        return true;
    case MESSAGE_REPLY:
        rpcs_on_reply(node, from, message);
        return true;
    default:
        break;
    }

    struct local *local = local_find(node, message->partition);
    if (message->type == MESSAGE_WATCH || message->type == MESSAGE_WATCH_REPLY) {
        if (local)
            append_watch_on_message(local, from, message);
        return true;
    }
    if (local && message->type == MESSAGE_PRODUCED) {
        producer_on_reply(&local->producer, from, message);
        local_wake(local);
        return true;
    }
    if (!local)
        leader_refuse(&node->host, from, message, ERROR_RETRY);
    else if (message->type == MESSAGE_CONSUMER_FETCH)
        delayed_fetches_on_request(local, from, message);
    else if (message->type == MESSAGE_VERIFY)
        scrub_on_request(local, from, &message->request);
    else if (message->type >= MESSAGE_STAT && message->type != MESSAGE_SYNC)
        rpc_handlers_on_request(local, from, message);
    else
        partition_on_message(&local->partition, from, message);
    return true;
}

static void send_to_self(struct node *node, const struct message *message)
{
    /* A batch is not copied, and a leader never ends a call from within. */
    if (message->type == MESSAGE_PRODUCE || message->type == MESSAGE_PROPOSE) {
        dispatch(node, node->host.self, message);
        return;
    }

    struct loopback *entry = memory_resize(NULL, sizeof *entry + message->payload.size);
    entry->message = *message;
    if (message->payload.size)
        entry->message.payload.data =
            memcpy(entry + 1, message->payload.data, message->payload.size);
    DL_APPEND(node->loopback, entry);
    node->again = true;
}

void links_send(struct node *node, node_id peer, struct message *message)
{
    if (node->closing || node->failure.code || awaits_identity_check(node, message->type))
        return;
    message->index = node->metadata->index;
    if (peer == node->host.self) {
        send_to_self(node, message);
        return;
    }

    struct network *network = node->options.network;
    enum lane lane = message_lane(message->type);
    if (!node->peers[peer].linked[lane] ||
        (message->type != MESSAGE_HEARTBEAT && !genuine(node, peer, lane)) ||
        (lane == LANE_CONTROL && network->backlog(network, peer, lane) > CONTROL_BACKLOG_BYTES_MAX))
        return;

    node->scratch.size = 0;
    message_encode(message, &node->scratch);
    network->send(network, peer, lane, buffer_slice(&node->scratch), message->payload);
}

void links_step(struct node *node)
{
    while (node->loopback) {
        struct loopback *entry = node->loopback;
        DL_DELETE(node->loopback, entry);
        dispatch(node, node->host.self, &entry->message);
        free(entry);
    }
}

void links_close(struct node *node)
{
    struct loopback *entry;
    struct loopback *next;
    DL_FOREACH_SAFE(node->loopback, entry, next)
        free(entry);
    buffer_free(&node->scratch);
}

static void reject(struct node *node, node_id peer)
{
    struct problem problem;
    problem_set(&problem, -EPROTO, "node %u sent a malformed message, and was disconnected", peer);
    problem_remedy(&problem, "check that all nodes run the same version of isrfs");
    node_report(node, 0, NULL, &problem);
    node->options.network->reset(node->options.network, peer);
}

static bool on_frame(void *context, node_id peer, enum lane lane, struct slice frame)
{
    struct node *node = context;
    if (!genuine(node, peer, lane) || node_stopped(node))
        return true;

    struct message message;
    int rc = message_decode(frame, &message);
    if (rc == -ENOMSG)
        return true;
    if (rc < 0 || message_lane(message.type) != lane) {
        reject(node, peer);
        return true;
    }
    peers_on_heard(node, peer, &message);
    if (lane == LANE_DATA && message.index > node->metadata->index) {
        node->peers[peer].paused_index = message.index;
        return false;
    }
    if (!dispatch(node, peer, &message))
        reject(node, peer);
    return true;
}

void links_on_applied(struct node *node)
{
    NODESET_FOREACH(id, node->host.linked) {
        struct peer *peer = &node->peers[id];
        if (peer->paused_index && peer->paused_index <= node->metadata->index) {
            peer->paused_index = 0;
            node->options.network->resume(node->options.network, id, LANE_DATA);
        }
    }
}

static void on_data_link(struct node *node, node_id id, bool up)
{
    node->peers[id].paused_index = 0;
    if (up && genuine(node, id, LANE_DATA)) {
        node->host.linked |= nodeset_of(id);
    } else if (nodeset_has(node->host.linked, id)) {
        node->host.linked &= ~nodeset_of(id);
        node->peers[id].unlinked_ms = node_now(node);
    } else {
        return;
    }

    rpcs_on_link(node, id);
    for (struct local *local = node->locals; local; local = local->hh.next) {
        partition_on_link(&local->partition, id);
        if (local->partition.leadership.leader == id) {
            producer_lose_leader(&local->producer);
            if (nodeset_has(node->host.linked, id))
                producer_clear_outage(&local->producer);
        }
        delayed_fetches_forget(local, nodeset_of(id));
        append_watch_on_link(local, id);
        if (up && local->partition.leadership.leader == id)
            leader_probe_cancel(local);
    }
}

static void meet(struct node *node, node_id id)
{
    versions_mark_joined(node);
    members_review_soon(node);
    post_quorum(node, QUORUM_PEER_BACK, id, (struct slice){0});
    if (id == node->controller)
        proposals_resend(node);
}

static void on_control_up(struct node *node, node_id id)
{
    if (nodeset_has(roster_shut_out(&node->members.roster), id))
        return;
    peers_on_linked(node, id);
    if (!genuine(node, id, LANE_CONTROL))
        return;
    node->peers[id].heard_ms = node_now(node);
    if (node->identity_check.passed)
        meet(node, id);
}

void links_on_identity_checked(struct node *node)
{
    proposals_resend(node);
    for (node_id id = 1; id <= NODES_MAX; id++) {
        if (node->peers[id].linked[LANE_CONTROL] && genuine(node, id, LANE_CONTROL))
            meet(node, id);
    }
}

static void on_link(void *context, const struct link_event *event)
{
    struct node *node = context;
    struct peer *peer = &node->peers[event->peer];
    identity_check_on_link(node, event);
    if (event->change == LINK_CONTESTED || event->change == LINK_DUPLICATE)
        return;
    if (event->change == LINK_DRAINED) {
        local_wake_congested(node);
        return;
    }
    if (event->change == LINK_DISOWNED) {
        members_on_removed(node);
        return;
    }
    if (event->change == LINK_REFUSED) {
        peer->refused = true;
        post_quorum(node, QUORUM_PEER_GONE, event->peer, (struct slice){0});
        peers_review_soon(node);
        return;
    }

    bool up = event->change == LINK_UP;
    peer->linked[event->lane] = up;

    /* The lanes are not in step: one may report a refusal after the other has come up again. */
    if (up && genuine(node, event->peer, event->lane))
        peer->refused = false;
    if (event->lane == LANE_DATA)
        on_data_link(node, event->peer, up);
    else if (up)
        on_control_up(node, event->peer);
}

static void on_problem(void *context, const struct problem *problem)
{
    node_report(context, 0, NULL, problem);
}

struct network_receiver node_receiver(struct node *node)
{
    return (struct network_receiver){node, on_link, on_frame, on_problem};
}

static void host_send(struct partition_host *host, node_id peer, struct message *message)
{
    links_send(node_of(host), peer, message);
}

static void host_push(struct partition_host *host)
{
    struct network *network = node_of(host)->options.network;
    network->push(network);
}

static bool host_congested(struct partition *partition, node_id peer)
{
    struct local *local = local_of(partition);
    struct network *network = local->node->options.network;
    bool congested = peer != partition->host->self &&
                     network->backlog(network, peer, LANE_DATA) >= BACKLOG_BYTES_HIGH;
    local->congested |= congested;
    return congested;
}

static void host_wake(struct partition *partition)
{
    local_wake(local_of(partition));
}

static bool host_in_touch(struct partition_host *host)
{
    return peers_in_touch(node_of(host));
}

static void host_propose(struct partition_host *host, const struct command *command,
                         struct call *call)
{
    proposals_submit(node_of(host), command, call);
}

static void host_report(struct partition *partition, uint64_t file, const struct problem *problem)
{
    errors_report(local_of(partition), file, problem);
}

static void host_on_damage(struct partition *partition, const struct damage *damage)
{
    repair_begin(local_of(partition), damage);
}

static void host_on_committed_cut(struct partition *partition)
{
    repair_forget(local_of(partition));
    handles_review(local_of(partition));
}

void links_init(struct node *node)
{
    node->host = (struct partition_host){
        .self = node->options.self,
        .incarnation = node->storage.identity.incarnation,
        .clock = node->options.clock,
        .cluster_clock = {.own = node->options.clock},
        .metadata = node->metadata,
        .linked = nodeset_of(node->options.self),
        .send = host_send,
        .push = host_push,
        .congested = host_congested,
        .wake = host_wake,
        .in_touch = host_in_touch,
        .review_space = space_review,
        .propose = host_propose,
        .report = host_report,
        .on_damage = host_on_damage,
        .on_committed_cut = host_on_committed_cut,
    };
}
