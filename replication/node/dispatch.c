#include "replication/node/dispatch.h"

#include "replication/client/client_partition.h"
#include "replication/metadata/rules.h"
#include "replication/node/heartbeats.h"
#include "replication/node/node.h"
#include "replication/partition/leader.h"
#include "replication/replica/delayed_fetch.h"
#include "replication/replica/delayed_watch.h"
#include "replication/replica/description.h"
#include "replication/replica/rpc_handlers.h"
#include "replication/replica/scrub.h"

/* For the node as a whole. These return false if the message is malformed. */

static bool on_heartbeat(struct node *node, node_id from, const struct message *message)
{
    data_lanes_on_heartbeat(&node->runtime, from, &message->heartbeat);
    forwarding_on_offer(node, from, message->heartbeat.offered);
    if (pause_on_heartbeat(&node->runtime, from, &message->heartbeat))
        heartbeats_send(node, from);
    return identity_check_on_heartbeat(node, from, message);
}

static bool on_raft(struct node *node, node_id from, const struct message *message)
{
    uint32_t lap = node->runtime.roster.numbers.laps[from];
    struct quorum_event event = {.kind = QUORUM_MESSAGE,
                                 .peer = from,
                                 .bytes = message->payload,
                                 .lap = lap,
                                 .uncounted = lap > node->runtime.metadata->numbers.laps[from]};
    node_post_to_quorum(node, &event);
    return true;
}

static bool on_propose(struct node *node, node_id from, const struct message *message)
{
    struct command command;
    if (command_decode(message->payload, &command) < 0 ||
        command.origin != (command.client ? 0 : from))
        return false;
    struct quorum_event event = {.kind = QUORUM_PROPOSE, .peer = from, .bytes = message->payload};
    node_post_to_quorum(node, &event);
    return true;
}

static bool on_reply(struct node *node, node_id from, const struct message *message)
{
    rpcs_on_reply(&node->runtime, from, message);
    return true;
}

static bool on_probe(struct node *node, node_id from, const struct message *message)
{
    (void)message;
    data_lanes_on_probe(&node->runtime, from);
    return true;
}

static bool on_mark(struct node *node, node_id from, const struct message *message)
{
    outbox_send(&node->runtime, from,
                &(struct message){.type = MESSAGE_ECHO, .mark = message->mark});
    return true;
}

static bool on_echo(struct node *node, node_id from, const struct message *message)
{
    return link_window_on_echo(&node->runtime.outbox.links[from].window, message->mark,
                               runtime_now(&node->runtime));
}

static bool on_leases(struct node *node, node_id from, const struct message *message)
{
    (void)from;
    return leases_renew(&node->controller, message->payload);
}

/* Only a client polls. And links.c has joined the pieces, so one that comes here was in another. */
static bool on_misplaced(struct node *node, node_id from, const struct message *message)
{
    (void)node;
    (void)from;
    (void)message;
    return false;
}

/* For one partition */

static void to_protocol(struct local_partition *local, node_id from, const struct message *message)
{
    partition_on_message(&local->partition, from, message);
}

static void to_producer(struct local_partition *local, node_id from, const struct message *message)
{
    producer_on_reply(&local->client->producer, from, message);
    local_partition_wake(local);
}

static void to_append_watch(struct local_partition *local, node_id from,
                            const struct message *message)
{
    append_watch_on_reply(local->client, from, message);
}

static void to_rpc_handlers(struct local_partition *local, node_id from,
                            const struct message *message)
{
    rpc_handlers_on_request(local->replica, from, message);
}

static void to_scrub(struct local_partition *local, node_id from, const struct message *message)
{
    scrub_on_request(local->replica, from, &message->request);
}

static void to_description(struct local_partition *local, node_id from,
                           const struct message *message)
{
    description_on_request(local->replica, from, message);
}

static void to_delayed_fetches(struct local_partition *local, node_id from,
                               const struct message *message)
{
    delayed_fetches_on_request(local->replica, from, message);
}

static void to_delayed_watches(struct local_partition *local, node_id from,
                               const struct message *message)
{
    delayed_watches_on_request(local->replica, from, message);
}

/* Each type has exactly one of the two handlers. Besides those that name rights here, a client may
 * send only what gateway.c takes: polls, commands, tunnels and what keeps its link going. */
static const struct route {
    bool (*node)(struct node *node, node_id from, const struct message *message);
    void (*partition)(struct local_partition *local, node_id from, const struct message *message);
    bool drop_if_unknown; /* If there is no such partition, it is dropped without a reply. */
    uint32_t rights;
} routes[MESSAGE_TYPE_COUNT] = {
    [MESSAGE_HEARTBEAT] = {.node = on_heartbeat},
    [MESSAGE_RAFT] = {.node = on_raft},
    [MESSAGE_PROPOSE] = {.node = on_propose},
    [MESSAGE_FETCH] = {.partition = to_protocol},
    [MESSAGE_DIVERGED] = {.partition = to_protocol},
    [MESSAGE_SESSION_END] = {.partition = to_protocol},
    [MESSAGE_APPEND] = {.partition = to_protocol},
    [MESSAGE_ACK] = {.partition = to_protocol},
    [MESSAGE_PRODUCE] = {.partition = to_protocol, .rights = RIGHT_APPEND},
    [MESSAGE_PRODUCED] = {.partition = to_producer},
    [MESSAGE_STAT] = {.partition = to_rpc_handlers, .rights = RIGHTS_ANY},
    [MESSAGE_READ] = {.partition = to_delayed_fetches, .rights = RIGHT_READ},
    [MESSAGE_SYNC] = {.partition = to_protocol, .rights = RIGHT_APPEND | RIGHT_READ},
    [MESSAGE_STATUS] = {.partition = to_rpc_handlers, .rights = RIGHTS_ANY},
    [MESSAGE_LOG_INFO] = {.partition = to_rpc_handlers},
    [MESSAGE_COPY_BLOCK] = {.partition = to_delayed_fetches},
    [MESSAGE_COPY_ENTRY] = {.partition = to_rpc_handlers},
    [MESSAGE_VERIFY] = {.partition = to_scrub},
    [MESSAGE_CONSUMER_FETCH] = {.partition = to_delayed_fetches, .rights = RIGHT_READ},
    [MESSAGE_REPLY] = {.node = on_reply},
    [MESSAGE_WATCH] = {.partition = to_delayed_watches,
                       .drop_if_unknown = true,
                       .rights = RIGHTS_ANY},
    [MESSAGE_WATCH_REPLY] = {.partition = to_append_watch, .drop_if_unknown = true},
    [MESSAGE_PIECE] = {.node = on_misplaced},
    [MESSAGE_PROBE] = {.node = on_probe},
    [MESSAGE_MARK] = {.node = on_mark},
    [MESSAGE_ECHO] = {.node = on_echo},
    [MESSAGE_POLL] = {.node = on_misplaced},
    [MESSAGE_POLLED] = {.node = home_on_polled},
    [MESSAGE_VIEW] = {.node = home_on_view},
    [MESSAGE_DESCRIBE] = {.partition = to_description, .rights = RIGHT_READ},
    [MESSAGE_IMPORT] = {.partition = to_protocol},
    [MESSAGE_LEASES] = {.node = on_leases},
    [MESSAGE_FORWARD_CONTROL] = {.node = forwarding_on_message},
    [MESSAGE_FORWARD_DATA] = {.node = forwarding_on_message},
};

uint32_t dispatch_rights(enum message_type type)
{
    return routes[type].rights;
}

bool dispatch_message(struct node *node, node_id from, const struct message *message)
{
    const struct route *route = &routes[message->type];
    assert(!route->node != !route->partition);
    if (route->node)
        return route->node(node, from, message);

    struct local_partition *local = local_partition_find(&node->runtime, message->partition);
    if (local)
        route->partition(local, from, message);
    else if (!route->drop_if_unknown)
        partition_refuse(&node->runtime.host, from, message, ERROR_RETRY);
    return true;
}
