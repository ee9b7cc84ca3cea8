/* Either end of a link that is down dials. The dialer sends a hello, and the link is up for the
 * other end when it answers with its own. Three rules make both ends settle on one connection:
 *
 * 1. A node that answers a hello drops its own dial, and any connection that the link had.
 * 2. If two hellos cross, the node with the lower id does not answer: its own dial wins.
 * 3. A hello that was sent before the one that made the link is not answered. It belongs to a dial
 *    that its sender dropped under rule 1.
 *
 * A process that dials while another of the same node has the control link is turned away, so that
 * a second copy never displaces the first. A link to a dead process soon ends by itself.
 */
#include "replication/net/link_table.h"

#include <openssl/rand.h>
#include <string.h>

#include "replication/net/address_check.h"
#include "replication/net/client_connections.h"
#include "replication/net/dialer.h"
#include "replication/net/events.h"
#include "replication/net/framing.h"
#include "replication/net/throttle.h"

enum {
    BACKOFF_MS_MAX = 1000,
    STABLE_AFTER_MS = 1000, /* A link that drops sooner has flapped. */
    FLAPS_WITHOUT_BACKOFF = 3,

    /* Frames can outlast their sender in a socket, so it must be heard at several moments. */
    SIGNS_OF_LIFE = 3,
    SIGN_INTERVAL_MS = 200,
};

/* A node pauses the data lane for as long as its metadata is behind. */
static const int silence_max_ms[LANE_COUNT] = {[LANE_CONTROL] = 10000, [LANE_DATA] = 60000};

/* A connection in one of three roles: a link's dial, the link itself, or *pending*, which is
 * accepted and has not yet said which link it is for. */
struct session {
    struct link_table *table;
    struct connection *connection;
    struct link *link; /* NULL while it is pending. */
    bool hello_sent; /* We have sent our hello. */
    struct pending_connection pending;
};

/* While it has a dialer, a link is always up, or has a dial, or its dialer is at work. */
struct link {
    struct peer *peer;
    enum lane lane;
    struct session *up;
    struct session *dial;
    struct dialer *dialer; /* NULL while the peer's address is unknown, and once it is shut out. */

    struct hello hello; /* The peer's, which made the latest link. */
    uint64_t up_since_ms;
    uint32_t flaps; /* In a row. */
    uint32_t failures; /* Dials that failed in a row. */
};

/* Finds out whether the process that has a peer's control link is alive, while a second process of
 * that node asks for the link. */
struct rival_check {
    bool heard; /* A frame has come since the last sign was counted. */
    uint32_t signs;
    uint64_t sign_ms;
    uint64_t rival; /* The second process's instance. */
};

struct peer {
    struct link_table *table;
    node_id id;
    char *name;
    char address[ADDRESS_BYTES_MAX + 1]; /* That of its dialers, or empty. */
    struct link links[LANE_COUNT];
    struct rival_check rival_check;
    struct throttle throttle;
};

struct link_table {
    struct network_receiver receiver;
    node_id self;
    struct client_connections *clients;
    struct hello hello; /* Ours, as last sent. */
    bool started;

    struct roster roster;
    nodeset known; /* Those that have a structure here, which then stays. */
    struct peer *peers[NODES_MAX + 1];

    struct pending_connections pending;
    struct throttle throttle; /* For all pending connections together. */

    struct connection_shared shared;
};

static void report(struct link_table *table, struct peer *peer, const struct problem *problem)
{
    if (throttle_admit(peer ? &peer->throttle : &table->throttle, problem->code, events_now_ms()))
        table->receiver.on_problem(table->receiver.context, problem);
}

static void announce(struct link *link, enum link_change change)
{
    struct link_event event = {.peer = link->peer->id, .lane = link->lane, .change = change};
    if (change == LINK_UP) {
        event.chain = link->hello.chain;
        event.lap = connection_identity(link->up->connection)->lap;
        event.certificate_expiry_s = connection_identity(link->up->connection)->expiry_s;
    }
    const struct network_receiver *receiver = &link->peer->table->receiver;
    receiver->on_link(receiver->context, &event);
}

static struct peer *peer_of(struct link_table *table, node_id id)
{
    if (table->peers[id])
        return table->peers[id];
    struct peer *peer = memory_zeroed(sizeof *peer);
    peer->table = table;
    peer->id = id;
    peer->name = memory_format("node %u", roster_number(&table->roster, id));
    for (enum lane lane = 0; lane < LANE_COUNT; lane++)
        peer->links[lane] = (struct link){.peer = peer, .lane = lane};
    table->known |= nodeset_of(id);
    return table->peers[id] = peer;
}

/* Sessions */

static struct session *session_new(struct link_table *table, struct link *link, int fd,
                                   const char *who)
{
    struct session *session = memory_zeroed(sizeof *session);
    session->table = table;
    session->link = link;
    struct connection_options options = {
        .fd = fd,
        .dialing = link != NULL,
        .allowed = link ? nodeset_of(link->peer->id) : ~nodeset_of(table->self),
        .roster = link ? NULL : &table->roster,
        .who = who,
        .context = session,
    };
    session->connection = connection_new(&table->shared, &options);
    if (link)
        link->dial = session;
    else
        pending_connections_add(&table->pending, &session->pending, session->connection);
    return session;
}

static void session_detach(struct session *session)
{
    struct link *link = session->link;
    if (!link)
        pending_connections_remove(&session->table->pending, &session->pending);
    else if (link->up == session)
        link->up = NULL;
    else
        link->dial = NULL;
}

static void session_free(struct session *session)
{
    if (!session)
        return;
    session_detach(session);
    connection_free(session->connection);
    free(session);
}

static void send_hello(struct session *session, enum lane lane, enum rival rival)
{
    struct hello *hello = &session->table->hello;
    hello->lane = lane;
    hello->rival = rival;
    hello->serial++;
    struct buffer frame = {0};
    hello_encode(&frame, hello);
    connection_send(session->connection, buffer_slice(&frame), (struct slice){0});
    buffer_free(&frame);
    session->hello_sent = true;
}

/* Links */

/* 0, 1, 2, 4 ms and so on. The first steps are short because a dying process still accepts a
 * connection for a moment, and then resets it: the refusal is one dial away. */
static uint64_t backoff_ms(uint32_t failures)
{
    return MIN((UINT64_C(1) << MIN(failures, 16)) / 2, BACKOFF_MS_MAX);
}

static void dial_after(struct link *link, uint64_t delay_ms)
{
    if (link->dialer)
        dialer_start(link->dialer, delay_ms);
}

static bool is_linked(const struct peer *peer)
{
    return peer->links[LANE_CONTROL].up || peer->links[LANE_DATA].up;
}

static void link_down(struct link *link)
{
    session_free(link->up);
    link->flaps = events_now_ms() - link->up_since_ms < STABLE_AFTER_MS ? link->flaps + 1 : 0;
    link->failures = link->flaps > FLAPS_WITHOUT_BACKOFF ? link->flaps - FLAPS_WITHOUT_BACKOFF : 0;
    uint64_t delay_ms = backoff_ms(link->failures);
    dial_after(link, delay_ms);

    /* A refusal did not count while this link was up. */
    struct link *control = &link->peer->links[LANE_CONTROL];
    if (link != control && !control->up && !control->dial) {
        control->failures = link->failures;
        dial_after(control, delay_ms);
    }
    announce(link, LINK_DOWN);
}

static void link_up(struct link *link, struct session *session, const struct hello *hello)
{
    connection_establish(session->connection, link->peer->name, silence_max_ms[link->lane]);
    if (!session->hello_sent)
        send_hello(session, link->lane, RIVAL_NONE);
    session_detach(session);
    if (link->up)
        link_down(link);
    session_free(link->dial);
    if (link->dialer)
        dialer_cancel(link->dialer);

    assert(!link->up && !link->dial);
    session->link = link;
    link->up = session;
    if (hello->instance != link->hello.instance)
        link->flaps = 0; /* A back-off would keep us from noticing that this process dies too. */
    link->hello = *hello;
    if (link->lane == LANE_CONTROL)
        link->peer->rival_check = (struct rival_check){0};
    link->up_since_ms = events_now_ms();
    announce(link, LINK_UP);
}

static void dial_failed(struct link *link, int error)
{
    /* A timeout has taken long enough, so the next dial does not wait. */
    if (error == -ETIMEDOUT)
        link->failures = 0;
    dialer_start(link->dialer, backoff_ms(link->failures++));
    if (error != -ECONNREFUSED)
        return;
    link->flaps = 0;
    if (link->lane != LANE_CONTROL)
        return;

    /* A paused link reads nothing, so it would not notice its own end. */
    struct link *data = &link->peer->links[LANE_DATA];
    if (data->up && connection_paused(data->up->connection))
        link_down(data);
    if (!is_linked(link->peer))
        announce(link, LINK_REFUSED);
}

static void on_dialed(void *context, int fd)
{
    struct link *link = context;
    if (fd < 0)
        dial_failed(link, fd);
    else
        session_new(link->peer->table, link, fd, link->peer->name);
}

static void on_unresolved(void *context, const char *reason)
{
    struct peer *peer = ((struct link *)context)->peer;
    struct problem problem;
    problem_set(&problem, -EHOSTUNREACH, "cannot resolve the name of %s: %s", peer->name, reason);
    problem_remedy(&problem, "add it to DNS, or to /etc/hosts on this host");
    report(peer->table, peer, &problem);
}

/* What connections report */

static void refuse_hello(struct session *session, struct peer *peer, int error,
                         const struct hello *hello)
{
    struct problem problem;
    if (error == -EPROTONOSUPPORT) {
        problem_set(&problem, error, "%s speaks protocol version %u, and this node version %u",
                    peer->name, hello->version, WIRE_VERSION);
        if (!session->hello_sent)
            send_hello(session, LANE_CONTROL, RIVAL_NONE); /* So that it can say the same. */
    } else {
        problem_set(&problem, error, "%s sent a malformed hello", peer->name);
    }
    problem_remedy(&problem, "run the same release of isrfs on every node");
    connection_dismiss(session->connection, error);
    report(session->table, peer, &problem);
}

static bool should_answer(const struct link *link, const struct hello *hello)
{
    bool crossed = link->dial && link->dial->hello_sent;
    if (crossed && link->peer->table->self < link->peer->id)
        return false;
    return hello->instance != link->hello.instance || hello->serial > link->hello.serial;
}

static bool has_rival(const struct peer *peer, const struct hello *hello, uint32_t lap)
{
    const struct link *control = &peer->links[LANE_CONTROL];
    return control->up && control->hello.instance != hello->instance &&
           connection_identity(control->up->connection)->lap == lap;
}

static void refuse_rival(struct session *session, struct peer *peer, const struct hello *hello)
{
    struct rival_check *rival_check = &peer->rival_check;
    uint64_t now_ms = events_now_ms();
    if (rival_check->rival != hello->instance)
        *rival_check = (struct rival_check){.sign_ms = now_ms, .rival = hello->instance};
    if (rival_check->heard && now_ms >= rival_check->sign_ms + SIGN_INTERVAL_MS)
        *rival_check = (struct rival_check){false, rival_check->signs + 1, now_ms, hello->instance};

    bool running = rival_check->signs >= SIGNS_OF_LIFE;
    send_hello(session, hello->lane, running ? RIVAL_RUNNING : RIVAL_LINKED);
    connection_dismiss(session->connection, -ENOTUNIQ);
    announce(&peer->links[LANE_CONTROL], LINK_RIVAL);
    if (!running)
        return;
    struct problem problem;
    problem_set(&problem, -ENOTUNIQ, "two processes claim to be node %u, and the later is refused",
                identity_number(connection_identity(session->connection)));
    problem_remedy(&problem, "stop the one that runs on a copy of that node's directory");
    report(session->table, peer, &problem);
}

static void on_refused_as_rival(struct session *session, enum rival rival)
{
    connection_end(session->connection, -ENOTUNIQ);
    announce(session->link, rival == RIVAL_RUNNING ? LINK_DUPLICATE : LINK_CONTESTED);
}

/* A client is told nothing of this node's storage. One of another version finds that out itself. */
static void on_client_hello(struct session *session, struct slice frame)
{
    struct hello hello;
    struct buffer answer = {0};
    hello_encode(&answer, &(struct hello){.version = WIRE_VERSION, .lane = LANE_DATA});
    connection_send(session->connection, buffer_slice(&answer), (struct slice){0});
    buffer_free(&answer);
    int rc = hello_decode(frame, &hello);
    if (rc < 0) {
        connection_dismiss(session->connection, rc);
        return;
    }
    session_detach(session);
    client_connections_add(session->table->clients, session->connection);
    free(session);
}

static void on_hello(struct session *session, struct slice frame)
{
    const struct identity *identity = connection_identity(session->connection);
    const struct roster *roster = &session->table->roster;
    bool known = identity_number(identity) == roster_number(roster, identity->node);
    if (!session->link && address_check_answer(session->connection, frame,
                                               known ? roster->address[identity->node] : ""))
        return;

    struct peer *peer = peer_of(session->table, identity->node);
    struct hello hello;
    int rc = hello_decode(frame, &hello);
    if (rc == 0 && session->link && hello.lane != session->link->lane)
        rc = -EPROTO;

    if (rc < 0)
        refuse_hello(session, peer, rc, &hello);
    else if (roster_refuses(roster, peer->id, identity->lap)) /* Perhaps since the handshake. */
        connection_end(session->connection, -EPERM);
    else if (session->link && hello.rival != RIVAL_NONE)
        on_refused_as_rival(session, hello.rival);
    else if (!session->link && has_rival(peer, &hello, identity->lap))
        refuse_rival(session, peer, &hello);
    else if (session->link || should_answer(&peer->links[hello.lane], &hello))
        link_up(&peer->links[hello.lane], session, &hello);
    else
        connection_end(session->connection, -EALREADY);
}

static void on_secure(void *context)
{
    struct session *session = context;
    if (session->link)
        send_hello(session, session->link->lane, RIVAL_NONE);
}

static bool on_frame(void *context, struct slice frame)
{
    struct session *session = context;
    struct link *link = session->link;
    if (connection_identity(session->connection)->client) {
        on_client_hello(session, frame);
        return true;
    }
    if (!link || link->up != session) {
        on_hello(session, frame);
        return true;
    }
    link->peer->rival_check.heard |= link->lane == LANE_CONTROL;
    const struct network_receiver *receiver = &session->table->receiver;
    return receiver->on_frame(receiver->context, link->peer->id, link->lane, frame);
}

static void on_drained(void *context)
{
    announce(((struct session *)context)->link, LINK_DRAINED);
}

static void on_problem(void *context, const struct problem *problem)
{
    struct session *session = context;
    struct link *link = session->link;

    /* Anyone can send an alert, but after the handshake only the peer that was dialed. */
    if (problem->code == TLS_DISOWNED && link && session->hello_sent && !link->up)
        announce(link, LINK_DISOWNED);
    else
        report(session->table, link ? link->peer : NULL, problem);
}

static void on_end(void *context, int error)
{
    struct session *session = context;
    struct link *link = session->link;
    if (link && link->up == session) {
        link_down(link);
        return;
    }
    session_free(session);
    if (link && link->dialer) {
        dialer_skip(link->dialer);
        dial_failed(link, error == -ETIMEDOUT ? error : -ECONNRESET);
    }
}

static const struct connection_handler connection_handler = {
    .on_secure = on_secure,
    .on_frame = on_frame,
    .on_drained = on_drained,
    .on_problem = on_problem,
    .on_end = on_end,
};

/* The table */

bool link_table_is_full(struct link_table *table)
{
    return pending_connections_are_full(&table->pending, table->shared.handshake_timeout_ms);
}

/* With one new connection a turn, a handshake has PENDING_CONNECTIONS_MAX turns however fast others
 * come. Our own dials are not limited at all, so they get through even when that is too few. */
void link_table_accept(struct link_table *table, int fd, const char *host)
{
    struct pending_connection *displaced = pending_connections_to_displace(&table->pending);
    if (displaced)
        session_free(CONTAINER_OF(displaced, struct session, pending));
    char *who = memory_format("a client at %s", host);
    session_new(table, NULL, fd, who);
    free(who);
}

void link_table_report(struct link_table *table, const struct problem *problem)
{
    report(table, NULL, problem);
}

struct connection *link_table_connection(const struct link_table *table, node_id id, enum lane lane)
{
    if (!nodeset_has(table->known, id))
        return NULL;
    const struct session *up = table->peers[id]->links[lane].up;
    return up ? up->connection : NULL;
}

static void dial_missing_links(struct peer *peer)
{
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        if (!peer->links[lane].up && !peer->links[lane].dial)
            dial_after(&peer->links[lane], 0);
    }
}

/* A link that is up stays so. An empty address is not dialed. */
static void set_address(struct peer *peer, const char *text)
{
    snprintf(peer->address, sizeof peer->address, "%s", text);
    free(peer->name);
    peer->name = memory_format(text[0] ? "node %u at %s" : "node %u%s",
                               roster_number(&peer->table->roster, peer->id), text);
    struct address address;
    struct problem problem;
    bool valid = address_parse(text, &address, &problem) == 0;
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        struct link *link = &peer->links[lane];
        struct dialer_handler handler = {link, on_dialed, on_unresolved};
        dialer_free(link->dialer);
        link->dialer = valid ? dialer_new(peer->table->shared.events, &address, handler) : NULL;
        link->failures = 0;
        if (link->dial)
            connection_end(link->dial->connection, -EPERM);
    }
    if (peer->table->started)
        dial_missing_links(peer);
}

static void drop_if_shut_out(const struct link *link)
{
    struct connection *connection = link->up ? link->up->connection : NULL;
    if (connection && roster_refuses(&link->peer->table->roster, link->peer->id,
                                     connection_identity(connection)->lap))
        connection_dismiss(connection, -EPERM);
}

void link_table_set_roster(struct link_table *table, const struct roster *roster)
{
    struct node_numbers before = table->roster.numbers;
    table->roster = *roster;
    NODESET_FOREACH(id, (table->known | roster->members) & ~nodeset_of(table->self)) {
        struct peer *peer = peer_of(table, id);
        const char *address = nodeset_has(roster->members, id) ? roster->address[id] : "";
        if (strcmp(peer->address, address) != 0 || before.laps[id] != roster->numbers.laps[id])
            set_address(peer, address);
        for (enum lane lane = 0; lane < LANE_COUNT; lane++)
            drop_if_shut_out(&peer->links[lane]);
    }
}

struct link_table *link_table_new(const struct link_table_options *options)
{
    struct link_table *table = memory_zeroed(sizeof *table);
    table->self = options->self;
    table->clients = options->clients;
    table->shared.events = options->events;
    table->shared.tls = options->tls;
    table->shared.handshaker = options->handshaker;
    table->shared.handler = &connection_handler;
    table->shared.handshake_timeout_ms = options->handshake_timeout_ms;
    return table;
}

void link_table_start(struct link_table *table, const struct storage_chain *chain,
                      struct network_receiver receiver)
{
    assert(!table->started);
    table->started = true;
    table->receiver = receiver;
    table->clients->receiver = &table->receiver;
    table->hello = (struct hello){.version = WIRE_VERSION, .chain = *chain};
    int drawn = RAND_bytes((uint8_t *)&table->hello.instance, sizeof table->hello.instance);
    assert(drawn == 1);

    NODESET_FOREACH(id, table->known)
        dial_missing_links(table->peers[id]);
}

void link_table_free(struct link_table *table)
{
    for (struct pending_connection *each = table->pending.list, *next; each; each = next) {
        next = each->next;
        session_free(CONTAINER_OF(each, struct session, pending));
    }

    NODESET_FOREACH(id, table->known) {
        struct peer *peer = table->peers[id];
        for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
            session_free(peer->links[lane].up);
            session_free(peer->links[lane].dial);
            dialer_free(peer->links[lane].dialer);
        }
        free(peer->name);
        free(peer);
    }
    free(table);
}
