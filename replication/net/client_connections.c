#include "replication/net/client_connections.h"

#include <uthash.h>
#include <utlist.h>

enum { SILENCE_MS_MAX = 60000 };

struct client_connection {
    struct client_connections *connections;
    struct connection *connection;
    node_id peer;
    struct client_connection *prev, *next; /* Among the unflushed; `prev` is NULL otherwise. */
    UT_hash_handle hh;
};

static struct client_connection *find(const struct client_connections *connections, node_id peer)
{
    struct client_connection *found;
    HASH_FIND(hh, connections->all, &peer, sizeof peer, found);
    return found;
}

static void announce(const struct client_connection *client, enum link_change change)
{
    const struct identity *identity = connection_identity(client->connection);
    const struct network_receiver *receiver = client->connections->receiver;
    receiver->on_link(receiver->context,
                      &(struct link_event){.peer = client->peer,
                                           .lane = LANE_DATA,
                                           .change = change,
                                           .certificate_expiry_s = identity->expiry_s,
                                           .client = identity->client});
}

static void destroy(struct client_connection *client)
{
    struct client_connections *connections = client->connections;
    assert(connections->all);
    if (client->prev)
        DL_DELETE(connections->unflushed, client);
    HASH_DELETE(hh, connections->all, client);
    connection_free(client->connection);
    free(client);
}

static bool on_frame(void *context, struct slice frame)
{
    const struct client_connection *client = context;
    const struct network_receiver *receiver = client->connections->receiver;
    return receiver->on_frame(receiver->context, client->peer, LANE_DATA, frame);
}

static void on_drained(void *context)
{
    announce(context, LINK_DRAINED);
}

static void on_problem(void *context, const struct problem *problem)
{
    const struct client_connection *client = context;
    client->connections->receiver->on_problem(client->connections->receiver->context, problem);
}

static void on_end(void *context, int error)
{
    (void)error;
    announce(context, LINK_DOWN);
    destroy(context);
}

static const struct connection_handler handler = {
    .on_frame = on_frame, .on_drained = on_drained, .on_problem = on_problem, .on_end = on_end};

void client_connections_add(struct client_connections *connections, struct connection *connection)
{
    do
        connections->last_peer =
            MAX((connections->last_peer + 1) % FORWARDED_PEER_MIN, NODES_MAX + 1);
    while (find(connections, connections->last_peer));

    struct client_connection *client = memory_zeroed(sizeof *client);
    client->connections = connections;
    client->connection = connection;
    client->peer = connections->last_peer;
    HASH_ADD(hh, connections->all, peer, sizeof client->peer, client);

    char *who = memory_format("client %s", connection_identity(connection)->client_name);
    connection_establish(connection, who, SILENCE_MS_MAX);
    free(who);
    connection_hand_over(connection, &handler, client);
    announce(client, LINK_UP);
}

struct connection *client_connections_find(const struct client_connections *connections,
                                           node_id peer)
{
    const struct client_connection *client = find(connections, peer);
    return client ? client->connection : NULL;
}

void client_connections_send(struct client_connections *connections, node_id peer,
                             struct slice head, struct slice body)
{
    struct client_connection *client = find(connections, peer);
    if (!client)
        return;
    connection_send(client->connection, head, body);
    if (!client->prev)
        DL_APPEND(connections->unflushed, client);
}

void client_connections_flush(struct client_connections *connections)
{
    for (struct client_connection *each = connections->unflushed; each; each = each->next) {
        connection_flush(each->connection);
        each->prev = NULL;
    }
    connections->unflushed = NULL;
}

void client_connections_free(struct client_connections *connections)
{
    for (struct client_connection *client = connections->all, *next; client; client = next) {
        next = client->hh.next;
        destroy(client);
    }
}
