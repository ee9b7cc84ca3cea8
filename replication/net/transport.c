#include "replication/net/transport.h"

#include "replication/net/acceptor.h"
#include "replication/net/address_check.h"
#include "replication/net/client_connections.h"
#include "replication/net/handshaker.h"

struct transport {
    struct network network;
    struct link_table *links;
    struct handshaker *handshaker;
    struct client_connections clients;
    struct address_checks *address_checks;
    struct network_receiver receiver;
    nodeset unflushed[LANE_COUNT]; /* Links that have been sent to in this turn. */

    struct event_base *events;
    const struct listener *listener;
    struct acceptor *acceptor; /* NULL until it is started. */
};

static struct transport *transport_of(struct network *network)
{
    return CONTAINER_OF(network, struct transport, network);
}

static struct connection *connection_to(struct network *network, node_id peer, enum lane lane)
{
    const struct transport *transport = transport_of(network);
    return peer > NODES_MAX ? client_connections_find(&transport->clients, peer)
                            : link_table_connection(transport->links, peer, lane);
}

static void network_send(struct network *network, node_id peer, enum lane lane, struct slice head,
                         struct slice body)
{
    struct transport *transport = transport_of(network);
    if (peer > NODES_MAX) {
        client_connections_send(&transport->clients, peer, head, body);
        return;
    }
    struct connection *connection = link_table_connection(transport->links, peer, lane);
    if (connection) {
        connection_send(connection, head, body);
        transport->unflushed[lane] |= nodeset_of(peer);
    }
}

void transport_flush(struct transport *transport)
{
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        NODESET_FOREACH(id, transport->unflushed[lane]) {
            struct connection *connection = link_table_connection(transport->links, id, lane);
            if (connection)
                connection_flush(connection);
        }
        transport->unflushed[lane] = 0;
    }
    client_connections_flush(&transport->clients);
}

static void network_send_now(struct network *network)
{
    transport_flush(transport_of(network));
}

static struct link_state network_state(struct network *network, node_id peer, enum lane lane)
{
    const struct connection *connection = connection_to(network, peer, lane);
    return connection ? connection_state(connection) : (struct link_state){0};
}

static void network_resume(struct network *network, node_id peer, enum lane lane)
{
    struct connection *connection = connection_to(network, peer, lane);
    if (connection)
        connection_resume(connection);
}

static void network_reset(struct network *network, node_id peer, enum lane lane)
{
    struct connection *connection = connection_to(network, peer, lane);
    if (connection && peer > NODES_MAX)
        connection_dismiss(connection, -ECONNABORTED);
    else if (connection)
        connection_end(connection, -ECONNABORTED);
}

static void network_set_roster(struct network *network, const struct roster *roster)
{
    link_table_set_roster(transport_of(network)->links, roster);
}

static bool network_host_answers(struct network *network, node_id peer)
{
    const struct connection *connection =
        link_table_connection(transport_of(network)->links, peer, LANE_CONTROL);
    return connection && connection_host_answers(connection);
}

static void network_check_address(struct network *network, node_id peer, const char *address)
{
    address_checks_start(transport_of(network)->address_checks, peer, address);
}

static void on_checked(void *context, node_id peer, const char *answer)
{
    const struct network_receiver *receiver = &((struct transport *)context)->receiver;
    receiver->on_link(receiver->context,
                      &(struct link_event){peer, .change = answer ? LINK_REACHED : LINK_UNREACHED});
}

struct transport *transport_new(const struct transport_options *options)
{
    struct transport *transport = memory_zeroed(sizeof *transport);
    transport->network = (struct network){
        .send = network_send,
        .send_now = network_send_now,
        .state = network_state,
        .resume = network_resume,
        .reset = network_reset,
        .set_roster = network_set_roster,
        .host_answers = network_host_answers,
        .check_address = network_check_address,
    };
    transport->handshaker = handshaker_new(options->workers);
    transport->links = link_table_new(&(struct link_table_options){
        .events = options->events,
        .tls = options->tls,
        .handshaker = transport->handshaker,
        .clients = &transport->clients,
        .self = options->self,
        .handshake_timeout_ms =
            options->handshake_timeout_ms ? options->handshake_timeout_ms : HANDSHAKE_TIMEOUT_MS,
    });
    transport->address_checks = address_checks_new(
        options->events, options->tls, (struct address_check_handler){transport, on_checked});
    transport->events = options->events;
    transport->listener = options->listener;

    struct roster roster;
    cluster_roster(options->cluster, &roster);
    link_table_set_roster(transport->links, &roster);
    return transport;
}

static bool is_busy(void *context)
{
    const struct transport *transport = context;
    return handshaker_is_behind(transport->handshaker) || link_table_is_full(transport->links);
}

static void on_accepted(void *context, int fd, const char *host)
{
    link_table_accept(((struct transport *)context)->links, fd, host);
}

static void on_accept_problem(void *context, const struct problem *problem)
{
    link_table_report(((struct transport *)context)->links, problem);
}

void transport_listen_anew(struct transport *transport)
{
    acceptor_free(transport->acceptor);
    struct acceptor_handler handler = {transport, is_busy, on_accepted, on_accept_problem};
    transport->acceptor = acceptor_new(transport->events, transport->listener, handler);
}

void transport_start(struct transport *transport, const struct storage_chain *chain,
                     struct network_receiver receiver)
{
    transport_listen_anew(transport);
    transport->receiver = receiver;
    link_table_start(transport->links, chain, receiver);
}

void transport_free(struct transport *transport)
{
    if (!transport)
        return;
    acceptor_free(transport->acceptor);
    address_checks_free(transport->address_checks);
    client_connections_free(&transport->clients);
    link_table_free(transport->links);
    handshaker_free(transport->handshaker);
    free(transport);
}

struct network *transport_network(struct transport *transport)
{
    return &transport->network;
}
