#include "replication/net/address_check.h"

#include <stdio.h>
#include <string.h>

#include "replication/net/dialer.h"

struct address_check {
    struct address_checks *checks;
    node_id peer;
    char address[ADDRESS_BYTES_MAX + 1];
    struct dialer *dialer;
    struct connection *connection;
    bool secure;
};

struct address_checks {
    const struct network_receiver *receiver;
    struct address_check *of[NODES_MAX + 1];
    struct connection_shared shared;
};

static void announce(const struct address_check *check, enum link_change change)
{
    const struct network_receiver *receiver = check->checks->receiver;
    receiver->on_link(receiver->context, &(struct link_event){check->peer, .change = change});
}

static void on_secure(void *context)
{
    struct address_check *check = context;
    check->secure = true;
    connection_dismiss(check->connection, -ECONNABORTED);
    announce(check, LINK_REACHED);
}

static void on_end(void *context, int error)
{
    (void)error;
    struct address_check *check = context;
    connection_free(check->connection);
    check->connection = NULL;
    if (check->secure)
        return;
    dialer_skip(check->dialer);
    announce(check, LINK_UNREACHED);
}

/* The outcome is all that is reported. */
static void on_problem(void *context, const struct problem *problem)
{
    (void)context;
    (void)problem;
}

static void on_unresolved(void *context, const char *reason)
{
    (void)context;
    (void)reason;
}

static const struct connection_handler handler = {
    .on_secure = on_secure, .on_problem = on_problem, .on_end = on_end};

static void on_dialed(void *context, int fd)
{
    struct address_check *check = context;
    struct connection_options options = {.fd = fd,
                                         .dialing = true,
                                         .allowed = nodeset_of(check->peer),
                                         .who = check->address,
                                         .context = check};
    if (fd < 0)
        announce(check, LINK_UNREACHED);
    else
        check->connection = connection_new(&check->checks->shared, &options);
}

static void forget(struct address_check *check)
{
    if (!check)
        return;
    if (check->connection)
        connection_free(check->connection);
    dialer_free(check->dialer);
    free(check);
}

void address_checks_start(struct address_checks *checks, node_id peer, const char *address)
{
    struct address_check *check = checks->of[peer];
    if (!check || check->connection || strcmp(check->address, address) != 0) {
        struct address parsed;
        struct problem problem;
        int rc = address_parse(address, &parsed, &problem);
        assert(rc == 0); /* It is from a roster. */
        forget(check);
        check = checks->of[peer] = memory_zeroed(sizeof *check);
        *check = (struct address_check){.checks = checks, .peer = peer};
        snprintf(check->address, sizeof check->address, "%s", address);
        check->dialer = dialer_new(checks->shared.events, &parsed,
                                   (struct dialer_handler){check, on_dialed, on_unresolved});
    }
    check->secure = false;
    dialer_start(check->dialer, 0);
}

struct address_checks *address_checks_new(struct event_base *events, const struct tls *tls,
                                          const struct network_receiver *receiver)
{
    struct address_checks *checks = memory_zeroed(sizeof *checks);
    checks->receiver = receiver;
    checks->shared.events = events;
    checks->shared.tls = tls;
    checks->shared.handler = &handler;
    checks->shared.handshake_timeout_ms = HANDSHAKE_TIMEOUT_MS;
    return checks;
}

void address_checks_free(struct address_checks *checks)
{
    for (node_id id = 1; id <= NODES_MAX; id++)
        forget(checks->of[id]);
    free(checks);
}
