#include "replication/node/gateway.h"

#include "replication/metadata/client_table.h"
#include "replication/node/client_requests.h"
#include "replication/node/node.h"
#include "replication/node/node_partition.h"
#include "replication/node/subscriptions.h"

enum { SILENCE_MS_MAX = 15 * LEASE_RENEWAL_MS };

enum { TUNNEL_WORK = 4 }; /* Opening one counts as so many commands. */

/* One client gets half: 5,000 cheap commands a second, 1,000 files, or 150 MiB of snapshots. */
static const struct budget_limit work_limit = {.total = 10000};

void gateway_init(struct node *node)
{
    struct gateway *gateway = &node->gateway;
    gateway->link_limit.total = MIN(node->options.descriptors_max / 2, 2 * SESSIONS_MAX);
    gateway->links.limit = &gateway->link_limit;
    gateway->work.limit = &work_limit;
}

void gateway_free(struct gateway *gateway)
{
    budget_free(&gateway->links);
    budget_free(&gateway->work);
    client_turns_free(&gateway->turns);
}

/* Links */

/* A node that is behind may not have heard of a client yet. It keeps the link, and allows it
 * nothing. */
static enum refusal check_client(const struct runtime *runtime, client_id id)
{
    const struct meta_client *client = client_table_find(runtime->metadata, id);
    if (client)
        return client->removed ? REFUSAL_CLIENT_REMOVED : REFUSAL_NONE;
    bool current = peers_in_touch(runtime) && runtime->metadata->index >= runtime->highest_index;
    return current ? REFUSAL_NO_CLIENT : REFUSAL_NONE;
}

static void forget_requests(struct node *node, struct client_link *link)
{
    if (link->has_requested)
        node_partitions_forget_client(node, link->peer);
    link->has_requested = false;
}

/* The link goes down only in a later turn, by when a waiting request could have been served. */
static void turn_away(struct node *node, struct client_link *link, enum refusal refusal)
{
    forget_requests(node, link);
    if (refusal)
        subscriptions_refuse(node, link, refusal);
    client_links_drop(&node->runtime, link, NULL);
}

static void on_link_up(struct node *node, const struct link_event *event)
{
    struct client_link *link = client_links_add(&node->runtime, event);
    enum refusal refusal = check_client(&node->runtime, link->client);
    if (!refusal && !budget_allows(&node->gateway.links, link->memory.holder, 1))
        refusal = REFUSAL_LINK_LIMIT;
    budget_add(&node->gateway.links, link->memory.holder, 1);
    if (refusal)
        turn_away(node, link, refusal);
}

static void on_link_down(struct node *node, struct client_link *link)
{
    forget_requests(node, link);
    client_turns_on_link_down(&node->gateway.turns, link);
    budget_remove(&node->gateway.links, link->memory.holder, 1);
    client_links_remove(&node->runtime, link);
}

void gateway_on_link(struct node *node, const struct link_event *event)
{
    if (event->change == LINK_UP)
        on_link_up(node, event);
    else if (event->change == LINK_DOWN)
        on_link_down(node, client_links_find(&node->runtime, event->peer));
    else
        return;
    log_store_limit_descriptors(node->replicas.store, members_spare_descriptors(node));
}

/* Frames */

struct sender {
    struct node *node;
    struct client_link *link;
};

static void handle_request(void *context, const struct message *message)
{
    const struct sender *sender = context;
    if (!sender->link->dropped && !runtime_stopped(&sender->node->runtime))
        client_requests_on_request(sender->node, sender->link, message);
}

static void on_echo(struct runtime *runtime, struct client_link *link, struct mark_message mark)
{
    if (!link_window_on_echo(&link->scheduler.window, mark, runtime_now(runtime)))
        client_links_drop(runtime, link, "echoed a mark that was never sent");
}

/* A request that is left out here is made again. */
static void on_forward(struct node *node, struct client_link *link, const struct message *message)
{
    if (message->forward.kind == FORWARD_OPEN) {
        if (!budget_allows(&node->gateway.work, link->memory.holder, TUNNEL_WORK))
            return;
        budget_add(&node->gateway.work, link->memory.holder, TUNNEL_WORK);
    }
    if (!forwarding_on_message(node, link->peer, message))
        client_links_drop(&node->runtime, link, "asked for a tunnel that it may not have");
}

static void take_message(struct node *node, struct client_link *link, const struct message *message)
{
    if (message->type == MESSAGE_POLL)
        subscriptions_on_poll(node, link, &message->poll);
    else if (message->type == MESSAGE_PROPOSE)
        client_requests_on_command(node, link, message->payload);
    else if (message->type == MESSAGE_MARK)
        outbox_send(&node->runtime, link->peer,
                    &(struct message){.type = MESSAGE_ECHO, .mark = message->mark});
    else if (message->type == MESSAGE_ECHO)
        on_echo(&node->runtime, link, message->mark);
    else if (message->type == MESSAGE_FORWARD_DATA)
        on_forward(node, link, message);
    else if (!client_requests_allowed(message->type))
        client_links_drop(&node->runtime, link, "sent a message that only nodes may send");
    else if (!peer_inbox_park(&link->inbox, message, node->runtime.metadata->index))
        handle_request(&(struct sender){node, link}, message);
}

bool gateway_on_frame(struct node *node, node_id peer, struct slice frame)
{
    struct runtime *runtime = &node->runtime;
    struct network *network = node->options.network;
    struct client_link *link = client_links_find(runtime, peer);
    if (link->dropped || runtime_stopped(runtime))
        return true;
    struct link_state state = network->state(network, peer, LANE_DATA);
    link->heard_ms = runtime_now(runtime);
    link->framed_bytes = state.received_bytes;

    struct message message;
    int rc = message_decode(frame, &message);
    if (!client_turns_admit(&node->gateway.turns, runtime, link, &message, state))
        return false;

    struct buffer whole = {0};
    if (rc == 0 && message.type == MESSAGE_PIECE) {
        rc = peer_inbox_join(&link->inbox, &message, &whole);
        rc = rc == 0 ? message_decode(buffer_slice(&whole), &message) : rc;
    }
    if (rc == 0)
        take_message(node, link, &message);
    else if (rc == -EPROTO)
        client_links_drop(runtime, link, "sent a malformed message");
    buffer_free(&whole);
    client_turns_count_parked(&node->gateway.turns, link);
    client_links_charge(runtime, link);
    return true;
}

/* The metadata */

/* A client whose rights have changed loses its links, and so all that was waiting under the old
 * rights. It dials again, and repeats what it still may. */
void gateway_on_applied(struct node *node, const struct command *command,
                        const struct change *change)
{
    struct runtime *runtime = &node->runtime;
    for (struct client_link *link = runtime->client_links.all; link; link = link->hh.next) {
        if (!command || link->client == change->client)
            turn_away(node, link, check_client(runtime, link->client));
        else if (link->subscription && !link->dropped)
            subscriptions_on_applied(node, link, command, change);
    }
}

/* Stepping */

static void release_parked(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    node->gateway.released_index = runtime->metadata->index;
    for (struct client_link *link = runtime->client_links.all; link; link = link->hh.next) {
        if (link->inbox.parked)
            peer_inbox_release(&link->inbox, runtime->metadata->index, handle_request,
                               &(struct sender){node, link});
        client_turns_count_parked(&node->gateway.turns, link);
    }
}

/* Its poll may be among what waits, and neither end must take the other for gone. */
static void keep_alive(struct runtime *runtime, struct client_link *link)
{
    link->heard_ms = runtime_now(runtime);
    outbox_send(runtime, link->peer, &(struct message){.type = MESSAGE_PROBE});
}

/* Once a second: drops the links that must go, and tells the controller of the others. */
static void review(struct node *node, uint64_t now_ms)
{
    struct runtime *runtime = &node->runtime;
    struct buffer heard = {0};
    struct codec codec = codec_encoder(&heard);
    bool paused = now_ms > node->gateway.review_ms + LEASE_RENEWAL_MS;
    for (struct client_link *link = runtime->client_links.all; link; link = link->hh.next) {
        if (link->paused_prev)
            keep_alive(runtime, link);
        enum refusal refusal = check_client(runtime, link->client);
        if (refusal || runtime_wall_s(runtime) > link->certificate_expiry_s ||
            (now_ms > link->heard_ms + SILENCE_MS_MAX && !paused))
            turn_away(node, link, refusal);
        client_links_charge(runtime, link);
        if (link->mount_id && !link->dropped &&
            now_ms < link->heard_ms + LEASE_RENEWAL_MS + LEASE_RENEWAL_MS / 2)
            leases_code_session(&codec, &(struct lock_holder){link->client, link->mount_id});
        node->gateway.owes_snapshots |= link->stale;
    }
    if (heard.size > 0 && runtime->controller)
        outbox_send(runtime, runtime->controller,
                    &(struct message){.type = MESSAGE_LEASES, .payload = buffer_slice(&heard)});
    buffer_free(&heard);

    leases_review(&node->controller);
    client_turns_review(&node->gateway.turns, runtime);
    budget_free(&node->gateway.work);
    node->gateway.work = (struct budget){.limit = &work_limit};
    node->gateway.review_ms = now_ms + LEASE_RENEWAL_MS;
}

uint64_t gateway_step(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    struct gateway *gateway = &node->gateway;
    if (!runtime->client_links.all && !runtime->metadata->sessions && !node->controller.leases.all)
        return NEVER;

    uint64_t now_ms = runtime_now(runtime);
    if (gateway->released_index != runtime->metadata->index)
        release_parked(node);
    if (now_ms >= gateway->review_ms)
        review(node, now_ms);
    if (gateway->owes_snapshots)
        subscriptions_send_snapshots(node);
    return earlier_deadline(gateway->owes_snapshots ? now_ms + 1 : gateway->review_ms,
                            client_turns_step(&gateway->turns, runtime));
}
