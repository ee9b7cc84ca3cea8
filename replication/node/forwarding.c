#include "replication/node/forwarding.h"

#include "replication/node/forwarded_link.h"
#include "replication/node/node.h"
#include "replication/node/relay.h"

/* Most links that drop are dialed again in far less. */
enum { ASK_AFTER_MS = 200 };

static struct node *node_of(struct network *network)
{
    return CONTAINER_OF(network, struct node, forwarding.network);
}

/* A client's one link carries both lanes. */
static enum lane first_lane(const struct node *node)
{
    return node->runtime.client ? LANE_DATA : LANE_CONTROL;
}

static nodeset any_direct(const struct forwarding *forwarding)
{
    return forwarding->direct[LANE_CONTROL] | forwarding->direct[LANE_DATA];
}

/* NULL if there is none, or if the link is direct. */
static struct forwarded_link *find_link(const struct node *node, node_id peer, enum lane lane)
{
    struct forwarded_link *link = NULL;
    if (peer <= NODES_MAX)
        link = node->forwarding.routes[peer].links[MAX(lane, first_lane(node))];
    else if (peer >= FORWARDED_PEER_MIN)
        HASH_FIND(hh, node->forwarding.clients, &peer, sizeof peer, link);
    return link;
}

static bool is_forwarded(const struct node *node, node_id peer, enum lane lane)
{
    return peer >= FORWARDED_PEER_MIN || find_link(node, peer, lane);
}

/* Whether another process of that node has a forwarded link. It keeps it, as it would a direct. */
static bool has_rival(const struct node *node, node_id peer, const struct storage_chain *chain)
{
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        const struct forwarded_link *link = node->forwarding.routes[peer].links[lane];
        if (link && link->accepted && link->event.chain.token != chain->token)
            return true;
    }
    return false;
}

static void pass_on(const struct node *node, const struct link_event *event)
{
    node->forwarding.receiver.on_link(node->forwarding.receiver.context, event);
}

static void end_route(struct forwarding_route *route)
{
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        if (route->links[lane])
            forwarded_link_end(route->links[lane]);
    }
}

nodeset forwarding_in_use(const struct node *node)
{
    return node->runtime.host.linked & ~any_direct(&node->forwarding) &
           ~nodeset_of(node->runtime.host.self);
}

/* Finding a relay */

nodeset forwarding_offer(const struct node *node)
{
    const nodeset *direct = node->forwarding.direct;
    return direct[first_lane(node)] & direct[LANE_DATA] & node->runtime.host.linked;
}

static void review_wanted(struct node *node)
{
    struct forwarding *forwarding = &node->forwarding;
    struct runtime *runtime = &node->runtime;
    nodeset wanted = 0;
    NODESET_FOREACH(relay, forwarding_offer(node))
        wanted |= forwarding->routes[relay].offered;
    wanted &= ~any_direct(forwarding) & ~roster_shut_out(&runtime->roster) &
              ~roster_ids(runtime->host.self);
    NODESET_FOREACH(id, wanted & ~forwarding->wanted)
        forwarding->routes[id].due_ms = runtime_now(runtime) + ASK_AFTER_MS;
    forwarding->wanted = wanted;
}

void forwarding_on_offer(struct node *node, node_id from, nodeset offered)
{
    if (offered == node->forwarding.routes[from].offered)
        return;
    node->forwarding.routes[from].offered = offered;
    review_wanted(node);
}

/* Each attempt goes to the next one that offers. Hosts begin at different ones. */
static node_id next_relay(const struct node *node, node_id peer)
{
    const struct forwarding_route *routes = node->forwarding.routes;
    nodeset relays = 0;
    NODESET_FOREACH(id, forwarding_offer(node))
        relays |= nodeset_has(routes[id].offered, peer) ? nodeset_of(id) : 0;
    node_id relay = routes[peer].relay;
    uint64_t steps = relay || !relays ? 1 : 1 + node->options.random % nodeset_count(relays);
    while (steps-- > 0)
        relay = nodeset_after(relays, relay) ? nodeset_after(relays, relay) : nodeset_first(relays);
    return relay;
}

/* Making links */

static void on_link_gone(struct forwarded_link *link)
{
    struct forwarding *forwarding = &link->node->forwarding;
    if (link->event.client) {
        assert(forwarding->clients);
        HASH_DELETE(hh, forwarding->clients, link);
        return;
    }
    struct forwarding_route *route = &forwarding->routes[link->event.peer];
    route->links[link->event.lane] = NULL;
    route->due_ms = runtime_now(&link->node->runtime) + ASK_AFTER_MS;
}

static struct forwarded_link *add_link(struct node *node, struct link_event event)
{
    struct forwarding *forwarding = &node->forwarding;
    struct forwarded_link *link = memory_zeroed(sizeof *link);
    *link = (struct forwarded_link){.node = node, .event = event, .on_gone = on_link_gone};
    if (!event.client)
        return forwarding->routes[event.peer].links[event.lane] = link;
    do
        link->event.peer = FORWARDED_PEER_MIN + forwarding->last_client_peer++ % FORWARDED_PEER_MIN;
    while (find_link(node, link->event.peer, LANE_DATA));
    HASH_ADD(hh, forwarding->clients, event.peer, sizeof event.peer, link);
    return link;
}

static bool is_complete(const struct node *node, const struct forwarding_route *route)
{
    for (enum lane lane = first_lane(node); lane < LANE_COUNT; lane++) {
        if (!route->links[lane] || !route->links[lane]->accepted)
            return false;
    }
    return true;
}

/* Both lanes go through one relay, which is linked to one process of the peer. */
static void ask(struct node *node, node_id peer)
{
    struct forwarding_route *route = &node->forwarding.routes[peer];
    end_route(route);
    route->relay = next_relay(node, peer);
    route->due_ms = runtime_now(&node->runtime) + node->options.timeout_ms;
    for (enum lane lane = first_lane(node); route->relay && lane < LANE_COUNT; lane++) {
        struct forwarded_link *link = add_link(node, (struct link_event){peer, .lane = lane});
        tunnel_open(&link->tunnel, &node->runtime, &forwarded_link_handler, route->relay,
                    (struct message){tunnel_message_type(lane), .forward = {.target = peer}});
    }
}

/* Returns whether the link is made. */
static bool answer(struct node *node, node_id relay, const struct message *request)
{
    const struct forward_message *forward = &request->forward;
    struct link_event event = {.peer = forward->source,
                               .lane = message_lane(request->type),
                               .client = forward->client,
                               .certificate_expiry_s = forward->certificate_expiry_s};
    nodeset unwanted = any_direct(&node->forwarding) | nodeset_of(node->runtime.host.self);
    if (!event.peer == !event.client || !forwarded_link_read_peer(request->payload, &event) ||
        forwarded_link_is_refused(node, &event) || nodeset_has(unwanted, event.peer) ||
        has_rival(node, event.peer, &event.chain))
        return false;

    struct forwarded_link *earlier = find_link(node, event.peer, event.lane);
    if (earlier)
        forwarded_link_end(earlier);
    struct forwarded_link *link = add_link(node, event);
    link->accepted = true;
    tunnel_adopt(&link->tunnel, &node->runtime, &forwarded_link_handler, relay, request);
    tunnel_accept(&link->tunnel, (struct slice){0});
    tunnel_wake(&link->tunnel);
    return true;
}

bool forwarding_on_message(struct node *node, node_id from, const struct message *message)
{
    struct runtime *runtime = &node->runtime;
    node_id target = message->forward.target;
    if (is_forwarded(node, from, message_lane(message->type)))
        return false;
    if (message->forward.kind != FORWARD_OPEN) {
        tunnels_on_message(runtime, from, message);
        return true;
    }
    const struct tunnel *twin = tunnels_find(runtime, from, message);
    if (runtime->client || (twin && !twin->ended))
        return false;

    /* A process that has just started counts anew, and its predecessor's tunnel goes only at the
     * end of this turn. */
    if (twin) {
        tunnels_refuse(runtime, from, message);
        return true;
    }

    /* Only a node is believed about who is at the other end. */
    bool for_self = target == runtime->host.self && !client_links_is_peer(from);
    if (target != from && nodeset_has(forwarding_offer(node), target))
        relay_open(node, from, message);
    else if (!for_self || !answer(node, from, message))
        tunnels_refuse(runtime, from, message);
    return true;
}

uint64_t forwarding_step(struct node *node)
{
    struct forwarding *forwarding = &node->forwarding;
    uint64_t deadline = NEVER;
    tunnels_step(&node->runtime);
    NODESET_FOREACH(id, forwarding->wanted) {
        const struct forwarding_route *route = &forwarding->routes[id];
        if (is_complete(node, route))
            continue;
        if (runtime_now(&node->runtime) >= route->due_ms)
            ask(node, id);
        deadline = MIN(deadline, route->due_ms);
    }

    /* A refusal that came while a relay still reached the node counts now. */
    NODESET_FOREACH(id, forwarding->refused & ~node->runtime.host.linked) {
        if (!node->runtime.peers[id].refused && !find_link(node, id, LANE_CONTROL))
            pass_on(node, &(struct link_event){id, first_lane(node), .change = LINK_REFUSED});
    }
    return deadline;
}

/* What the host reports */

/* Returns whether the receiver is to hear of it. */
static bool follow_node_link(struct node *node, const struct link_event *event)
{
    struct forwarding *forwarding = &node->forwarding;
    nodeset peer = nodeset_of(event->peer);
    if (event->change == LINK_REFUSED) {
        forwarding->refused |= peer & ~any_direct(forwarding);
        return !(forwarding_in_use(node) & peer);
    }
    if (event->change == LINK_DOWN) {
        bool was_up = forwarding->direct[event->lane] & peer;
        forwarding->direct[event->lane] &= ~peer;
        return was_up;
    }
    if (event->change != LINK_UP)
        return true;
    if (has_rival(node, event->peer, &event->chain)) {
        forwarding->host_network->reset(forwarding->host_network, event->peer, event->lane);
        return false;
    }
    end_route(&forwarding->routes[event->peer]);
    forwarding->direct[event->lane] |= peer;
    forwarding->refused &= ~peer;
    return true;
}

static void on_link(void *context, const struct link_event *event)
{
    struct node *node = context;
    bool of_client = client_links_is_peer(event->peer);
    if (event->change == LINK_DOWN)
        tunnels_on_link_down(&node->runtime, event->peer, event->lane);
    if (of_client || follow_node_link(node, event))
        pass_on(node, event);
    if (!of_client && (event->change == LINK_UP || event->change == LINK_DOWN))
        review_wanted(node);
}

static bool on_frame(void *context, node_id peer, enum lane lane, struct slice frame)
{
    struct node *node = context;
    if (!client_links_is_peer(peer) && !nodeset_has(node->forwarding.direct[lane], peer))
        return true;
    return node->forwarding.receiver.on_frame(node->forwarding.receiver.context, peer, lane, frame);
}

static void on_problem(void *context, const struct problem *problem)
{
    const struct network_receiver *receiver = &((struct node *)context)->forwarding.receiver;
    receiver->on_problem(receiver->context, problem);
}

struct network_receiver node_receiver(struct node *node)
{
    return (struct network_receiver){node, on_link, on_frame, on_problem};
}

/* The network */

static struct network *host_of(struct network *network)
{
    return node_of(network)->forwarding.host_network;
}

static void network_send(struct network *network, node_id peer, enum lane lane, struct slice head,
                         struct slice body)
{
    struct forwarded_link *link = find_link(node_of(network), peer, lane);
    if (link)
        forwarded_link_send(link, head, body);
    else
        host_of(network)->send(host_of(network), peer, lane, head, body);
}

static void network_send_now(struct network *network)
{
    host_of(network)->send_now(host_of(network));
}

static struct link_state network_state(struct network *network, node_id peer, enum lane lane)
{
    const struct forwarded_link *link = find_link(node_of(network), peer, lane);
    return link ? forwarded_link_state(link)
                : host_of(network)->state(host_of(network), peer, lane);
}

static void network_resume(struct network *network, node_id peer, enum lane lane)
{
    struct forwarded_link *link = find_link(node_of(network), peer, lane);
    if (link)
        forwarded_link_resume(link);
    else
        host_of(network)->resume(host_of(network), peer, lane);
}

static void network_reset(struct network *network, node_id peer, enum lane lane)
{
    struct forwarded_link *link = find_link(node_of(network), peer, lane);
    if (link)
        tunnel_close(&link->tunnel);
    else
        host_of(network)->reset(host_of(network), peer, lane);
}

static void network_set_roster(struct network *network, const struct roster *roster)
{
    NODESET_FOREACH(id, forwarding_in_use(node_of(network))) {
        const struct forwarded_link *link = find_link(node_of(network), id, LANE_DATA);
        if (link && forwarded_link_is_refused(node_of(network), &link->event))
            network_reset_links(network, id);
    }
    review_wanted(node_of(network));
    host_of(network)->set_roster(host_of(network), roster);
}

static bool network_host_answers(struct network *network, node_id peer)
{
    return !is_forwarded(node_of(network), peer, LANE_CONTROL) &&
           host_of(network)->host_answers(host_of(network), peer);
}

static void network_check_address(struct network *network, node_id peer, const char *address)
{
    host_of(network)->check_address(host_of(network), peer, address);
}

void forwarding_init(struct node *node, struct network_receiver receiver)
{
    node->forwarding.host_network = node->options.network;
    node->forwarding.receiver = receiver;
    node->forwarding.network = (struct network){
        .send = network_send,
        .send_now = network_send_now,
        .state = network_state,
        .resume = network_resume,
        .reset = network_reset,
        .set_roster = network_set_roster,
        .host_answers = network_host_answers,
        .check_address = network_check_address,
    };
    node->options.network = &node->forwarding.network;
}
