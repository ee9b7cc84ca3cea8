#include "replication/host/port.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "replication/net/address_check.h"
#include "replication/net/events.h"

enum {
    /* A killed predecessor may close its port a moment after its lock. */
    PORT_RETRIES = 50,
    PORT_RETRY_MS = 10,

    CHECK_TIMEOUT_MS = 2000,
    CHANGE_RETRY_MS = 500,
};

static void set_text(struct address_text *text, const char *address)
{
    snprintf(text->text, sizeof text->text, "%s", address);
}

static int listen_at(const char *text, struct listener *listener, struct problem *problem)
{
    struct address address;
    int rc = address_parse(text, &address, problem);
    return rc < 0 ? rc : listener_open(&address, listener, problem);
}

static bool follows_address(const struct port *port)
{
    return strcmp(port->directory->settings.listen, port->directory->address) == 0;
}

static void notice(const struct port *port, char *line)
{
    port->logger.write(port->logger.context, SEVERITY_NOTICE, line);
    free(line);
}

static void on_bound(struct port *port, const char *address)
{
    set_text(&port->bound, address);
    if (port->listener.widened)
        notice(port, memory_format("listening on every interface, because %s is only a loopback "
                                   "address on this host; set 'listen' to choose one",
                                   address));
}

/* Opening */

struct address_poll {
    const char *own;
    nodeset pending;
    struct address_text other; /* Empty until a peer gives one that differs. */
};

static void on_checked(void *context, node_id peer, const char *answer)
{
    struct address_poll *poll = context;
    poll->pending &= ~nodeset_of(peer);
    if (answer && answer[0] && strcmp(answer, poll->own) != 0)
        set_text(&poll->other, answer);
}

static void on_deadline(int fd, short what, void *context)
{
    (void)fd;
    (void)what;
    ((struct address_poll *)context)->pending = 0;
}

static struct address_text ask_peers(const struct port *port)
{
    struct roster roster;
    cluster_roster(&port->directory->cluster, &roster);
    struct address_poll poll = {.own = port->directory->address,
                                .pending = roster.members & ~nodeset_of(port->directory->self)};
    struct event_base *events = event_base_new();
    if (!events)
        return poll.other;
    struct address_checks *checks =
        address_checks_new(events, port->tls, (struct address_check_handler){&poll, on_checked});
    NODESET_FOREACH(id, poll.pending)
        address_checks_start(checks, id, roster.address[id]);
    struct event *deadline = events_new(events, -1, 0, on_deadline, &poll);
    events_add_after(deadline, CHECK_TIMEOUT_MS);
    while (poll.pending && !poll.other.text[0] && event_base_loop(events, EVLOOP_ONCE) == 0)
        continue;
    event_free(deadline);
    address_checks_free(checks);
    event_base_free(events);
    return poll.other;
}

int port_open(struct port *port, struct problem *problem)
{
    struct address_text address;
    set_text(&port->recorded, port->directory->address);
    set_text(&address, port->directory->settings.listen);
    int rc = listen_at(address.text, &port->listener, problem);
    for (int retry = 0; rc == -EADDRINUSE && retry < PORT_RETRIES; retry++) {
        usleep(PORT_RETRY_MS * 1000);
        rc = listen_at(address.text, &port->listener, problem);
    }
    if (rc < 0 && follows_address(port)) {
        address = ask_peers(port);
        rc = address.text[0] ? listen_at(address.text, &port->listener, problem) : rc;
    }
    if (rc == -EADDRNOTAVAIL && follows_address(port) && port->directory->former_address[0]) {
        struct problem unused;
        set_text(&address, port->directory->former_address);
        rc = listen_at(address.text, &port->listener, &unused) == 0 ? 0 : rc;
    }
    if (rc == 0)
        on_bound(port, address.text);
    return rc;
}

/* Following. A worker does what may wait for the disk or a name server. */

struct port_change {
    struct job job;
    struct port *port; /* NULL once that is closed. */
    struct address_text address, former;
    char *path; /* Of the node directory, if the address is to be written there. */
    node_number self;
    bool listens;
    struct listener listener;
    struct problem problem;
};

static void run_change(struct job *job)
{
    struct port_change *change = CONTAINER_OF(job, struct port_change, job);
    if (change->path)
        node_directory_write_address(change->path, change->self, change->address.text,
                                     change->former.text, &change->problem);
    if (change->listens)
        listen_at(change->address.text, &change->listener, &change->problem);
}

static void replace_listener(struct port *port, struct listener listener)
{
    struct listener old = port->listener;
    port->listener = listener;
    transport_listen_anew(port->transport);
    listener_close(&old);
    port->bound.text[0] = '\0';
}

static bool have_same_port(const char *left, const char *right)
{
    return left[0] && strcmp(strrchr(left, ':'), strrchr(right, ':')) == 0;
}

static void end_change(struct port *port, const struct port_change *change)
{
    const char *address = change->address.text;
    port->change = NULL;
    port->recorded = change->address;
    if (change->problem.code == -EADDRINUSE && have_same_port(port->bound.text, address)) {
        /* The two may be one socket under two names. */
        replace_listener(port, (struct listener){0});
        return;
    }
    if (change->problem.code && !port->retry_ms)
        node_report(port->node, 0, NULL, &change->problem);
    port->retry_ms = change->problem.code ? events_now_ms() + CHANGE_RETRY_MS : 0;
    if (!change->listener.count)
        return;
    replace_listener(port, change->listener);
    notice(port, memory_format("listening at its new address, %s", address));
    on_bound(port, address);
}

static void on_changed(struct job *job)
{
    struct port_change *change = CONTAINER_OF(job, struct port_change, job);
    if (change->port)
        end_change(change->port, change);
    else
        listener_close(&change->listener);
    free(change->path);
    free(change);
}

void port_follow(struct port *port)
{
    const char *address = node_address(port->node);
    if (!address)
        return;
    bool listens = follows_address(port) && strcmp(address, port->bound.text) != 0;
    bool records = strcmp(address, port->recorded.text) != 0;
    node_set_listening(port->node, !listens);
    if (port->change || !(records || (listens && events_now_ms() >= port->retry_ms)))
        return;

    struct port_change *change = port->change = memory_zeroed(sizeof *change);
    *change = (struct port_change){
        .job = {.run = run_change, .done = on_changed},
        .port = port,
        .path = records ? memory_string(port->path) : NULL,
        .self = port->directory->number,
        .listens = listens,
    };
    set_text(&change->address, address);
    set_text(&change->former, listens ? port->bound.text : "");
    port->retry_ms = records ? 0 : port->retry_ms;
    port->workers->submit(port->workers, &change->job);
}

void port_close(struct port *port)
{
    if (port->change)
        port->change->port = NULL;
    listener_close(&port->listener);
}
