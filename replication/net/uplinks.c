#include "replication/net/uplinks.h"

#include <openssl/rand.h>

#include "replication/net/connection.h"
#include "replication/net/dialer.h"
#include "replication/net/events.h"
#include "replication/net/framing.h"
#include "replication/net/throttle.h"

enum {
    BACKOFF_MS_MIN = 100,
    BACKOFF_MS_MAX = 1600,
    STABLE_AFTER_MS = 5000, /* A link that drops sooner counts as a failed dial. */
    SILENCE_MS_MAX = 60000,
};

struct uplink {
    struct uplinks *uplinks;
    node_id node;
    node_number number;
    char address[ADDRESS_BYTES_MAX + 1];
    char *name;
    struct dialer *dialer; /* NULL while the node is no member. */
    struct connection *connection;
    uint64_t up_since_ms; /* 0 until the node has answered the hello. */
    uint64_t backoff_ms;
    struct throttle throttle;
};

struct uplinks {
    struct network network;
    struct network_receiver receiver;
    struct uplink *links[NODES_MAX + 1];
    nodeset known; /* Those in `links`. */
    struct connection_shared shared;
};

static void announce(const struct uplink *link, enum link_change change)
{
    const struct network_receiver *receiver = &link->uplinks->receiver;
    receiver->on_link(
        receiver->context,
        &(struct link_event){.peer = link->node, .lane = LANE_DATA, .change = change});
}

static void on_problem(void *context, const struct problem *problem)
{
    struct uplink *link = context;
    const struct network_receiver *receiver = &link->uplinks->receiver;
    if (throttle_admit(&link->throttle, problem->code, events_now_ms()))
        receiver->on_problem(receiver->context, problem);
}

static void dial_later(struct uplink *link)
{
    uint32_t random = 0;
    RAND_bytes((uint8_t *)&random, sizeof random);
    link->backoff_ms = MIN(MAX(2 * link->backoff_ms, BACKOFF_MS_MIN), BACKOFF_MS_MAX);
    if (link->dialer)
        dialer_start(link->dialer, random % link->backoff_ms);
}

/* What a connection reports */

static void on_secure(void *context)
{
    struct buffer frame = {0};
    hello_encode(&frame, &(struct hello){.version = WIRE_VERSION, .lane = LANE_DATA});
    connection_send(((struct uplink *)context)->connection, buffer_slice(&frame),
                    (struct slice){0});
    buffer_free(&frame);
}

static void on_hello(struct uplink *link, struct slice frame)
{
    struct hello hello;
    int rc = hello_decode(frame, &hello);
    if (rc < 0) {
        struct problem problem;
        problem_set(&problem, rc, "%s speaks another version of the protocol", link->name);
        problem_remedy(&problem, "run the same release of isrfs as the nodes");
        connection_end(link->connection, rc);
        on_problem(link, &problem);
        return;
    }
    connection_establish(link->connection, link->name, SILENCE_MS_MAX);
    link->up_since_ms = events_now_ms();
    announce(link, LINK_UP);
}

static bool on_frame(void *context, struct slice frame)
{
    struct uplink *link = context;
    const struct network_receiver *receiver = &link->uplinks->receiver;
    if (link->up_since_ms)
        return receiver->on_frame(receiver->context, link->node, LANE_DATA, frame);
    on_hello(link, frame);
    return true;
}

static void on_drained(void *context)
{
    announce(context, LINK_DRAINED);
}

static void on_end(void *context, int error)
{
    (void)error;
    struct uplink *link = context;
    uint64_t up_since_ms = link->up_since_ms;
    connection_free(link->connection);
    link->connection = NULL;
    link->up_since_ms = 0;
    if (up_since_ms && events_now_ms() >= up_since_ms + STABLE_AFTER_MS)
        link->backoff_ms = 0;
    if (!up_since_ms && link->dialer)
        dialer_skip(link->dialer);
    dial_later(link);
    if (up_since_ms)
        announce(link, LINK_DOWN);
}

static const struct connection_handler connection_handler = {
    .on_secure = on_secure,
    .on_frame = on_frame,
    .on_drained = on_drained,
    .on_problem = on_problem,
    .on_end = on_end,
};

static void on_dialed(void *context, int fd)
{
    struct uplink *link = context;
    if (fd < 0) {
        dial_later(link);
        if (fd == -ECONNREFUSED)
            announce(link, LINK_REFUSED);
        return;
    }
    struct connection_options options = {.fd = fd,
                                         .dialing = true,
                                         .allowed = nodeset_of(link->node),
                                         .who = link->name,
                                         .context = link};
    link->connection = connection_new(&link->uplinks->shared, &options);
}

static void on_unresolved(void *context, const char *reason)
{
    struct problem problem;
    problem_set(&problem, -EHOSTUNREACH, "cannot resolve the name of %s: %s",
                ((struct uplink *)context)->name, reason);
    problem_remedy(&problem, "add it to DNS, or to /etc/hosts on this host");
    on_problem(context, &problem);
}

/* The network */

static struct uplinks *uplinks_of(struct network *network)
{
    return CONTAINER_OF(network, struct uplinks, network);
}

/* NULL unless the link is up. */
static struct connection *connection_to(struct network *network, node_id peer)
{
    const struct uplink *link = uplinks_of(network)->links[peer];
    return link && link->up_since_ms ? link->connection : NULL;
}

static void network_send(struct network *network, node_id peer, enum lane lane, struct slice head,
                         struct slice body)
{
    (void)lane;
    struct connection *connection = connection_to(network, peer);
    if (connection)
        connection_send(connection, head, body);
}

static void network_send_now(struct network *network)
{
    NODESET_FOREACH(id, uplinks_of(network)->known) {
        struct connection *connection = connection_to(network, id);
        if (connection)
            connection_flush(connection);
    }
}

static struct link_state network_state(struct network *network, node_id peer, enum lane lane)
{
    (void)lane;
    const struct connection *connection = connection_to(network, peer);
    return connection ? connection_state(connection) : (struct link_state){0};
}

static void network_resume(struct network *network, node_id peer, enum lane lane)
{
    (void)lane;
    struct connection *connection = connection_to(network, peer);
    if (connection)
        connection_resume(connection);
}

static void network_reset(struct network *network, node_id peer, enum lane lane)
{
    (void)lane;
    struct connection *connection = connection_to(network, peer);
    if (connection)
        connection_end(connection, -ECONNABORTED);
}

/* An empty address is that of a node which is no member. One that has moved keeps its link. */
static void set_address(struct uplink *link, node_number number, const char *text)
{
    if (strcmp(link->address, text) == 0 && link->number == number)
        return;
    bool moved = link->up_since_ms && link->number == number && text[0];
    link->number = number;
    link->backoff_ms = 0;
    snprintf(link->address, sizeof link->address, "%s", text);
    dialer_free(link->dialer);
    link->dialer = NULL;
    if (link->connection && !moved)
        connection_end(link->connection, -EPERM);

    struct address address;
    struct problem problem;
    if (address_parse(text, &address, &problem) < 0)
        return;
    free(link->name);
    link->name = memory_format("node %u at %s", number, text);
    link->dialer = dialer_new(link->uplinks->shared.events, &address,
                              (struct dialer_handler){link, on_dialed, on_unresolved});
    if (!link->connection)
        dialer_start(link->dialer, 0);
}

static void network_set_roster(struct network *network, const struct roster *roster)
{
    struct uplinks *uplinks = uplinks_of(network);
    NODESET_FOREACH(id, roster->members & ~uplinks->known) {
        uplinks->links[id] = memory_zeroed(sizeof(struct uplink));
        uplinks->links[id]->uplinks = uplinks;
        uplinks->links[id]->node = id;
    }
    uplinks->known |= roster->members;
    NODESET_FOREACH(id, uplinks->known)
        set_address(uplinks->links[id], roster_number(roster, id),
                    nodeset_has(roster->members, id) ? roster->address[id] : "");
}

struct uplinks *uplinks_new(struct event_base *events, const struct tls *tls)
{
    struct uplinks *uplinks = memory_zeroed(sizeof *uplinks);
    uplinks->network = (struct network){
        .send = network_send,
        .send_now = network_send_now,
        .state = network_state,
        .resume = network_resume,
        .reset = network_reset,
        .set_roster = network_set_roster,
    };
    uplinks->shared.events = events;
    uplinks->shared.tls = tls;
    uplinks->shared.handler = &connection_handler;
    uplinks->shared.handshake_timeout_ms = HANDSHAKE_TIMEOUT_MS;
    return uplinks;
}

void uplinks_free(struct uplinks *uplinks)
{
    if (!uplinks)
        return;
    NODESET_FOREACH(id, uplinks->known) {
        struct uplink *link = uplinks->links[id];
        if (link->connection)
            connection_free(link->connection);
        dialer_free(link->dialer);
        free(link->name);
        free(link);
    }
    free(uplinks);
}

struct network *uplinks_network(struct uplinks *uplinks)
{
    return &uplinks->network;
}

void uplinks_start(struct uplinks *uplinks, struct network_receiver receiver)
{
    uplinks->receiver = receiver;
}
