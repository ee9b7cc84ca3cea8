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
    bool answered;
};

struct address_checks {
    struct address_check_handler handler;
    struct address_check *of[NODES_MAX + 1];
    struct connection_shared shared;
};

/* In place of a hello, none of which is as short. */
static const struct slice question = {(const uint8_t *)"?", 1};

static void announce(const struct address_check *check, const char *answer)
{
    check->checks->handler.on_checked(check->checks->handler.context, check->peer, answer);
}

static void on_secure(void *context)
{
    connection_send(((struct address_check *)context)->connection, question, (struct slice){0});
}

static bool on_frame(void *context, struct slice frame)
{
    struct address_check *check = context;
    char answer[ADDRESS_BYTES_MAX + 1];
    struct codec codec = codec_decoder(frame);
    codec_string(&codec, answer, sizeof answer);
    check->answered = !codec.failed;
    connection_end(check->connection, -ECONNABORTED);
    if (check->answered)
        announce(check, answer);
    return true;
}

bool address_check_answer(struct connection *connection, struct slice frame, const char *address)
{
    if (frame.size != question.size || frame.data[0] != question.data[0])
        return false;
    struct buffer answer = {0};
    struct codec codec = codec_encoder(&answer);
    codec_string(&codec, (char *)address, ADDRESS_BYTES_MAX + 1);
    connection_send(connection, buffer_slice(&answer), (struct slice){0});
    connection_dismiss(connection, -ECONNABORTED);
    buffer_free(&answer);
    return true;
}

static void on_end(void *context, int error)
{
    (void)error;
    struct address_check *check = context;
    connection_free(check->connection);
    check->connection = NULL;
    if (check->answered)
        return;
    dialer_skip(check->dialer);
    announce(check, NULL);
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

static const struct connection_handler connection_handler = {
    .on_secure = on_secure, .on_frame = on_frame, .on_problem = on_problem, .on_end = on_end};

static void on_dialed(void *context, int fd)
{
    struct address_check *check = context;
    struct connection_options options = {.fd = fd,
                                         .dialing = true,
                                         .allowed = nodeset_of(check->peer),
                                         .who = check->address,
                                         .context = check};
    if (fd < 0)
        announce(check, NULL);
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
    check->answered = false;
    dialer_start(check->dialer, 0);
}

struct address_checks *address_checks_new(struct event_base *events, const struct tls *tls,
                                          struct address_check_handler handler)
{
    struct address_checks *checks = memory_zeroed(sizeof *checks);
    checks->handler = handler;
    checks->shared.events = events;
    checks->shared.tls = tls;
    checks->shared.handler = &connection_handler;
    checks->shared.handshake_timeout_ms = HANDSHAKE_TIMEOUT_MS;
    return checks;
}

void address_checks_free(struct address_checks *checks)
{
    for (node_id id = 1; id <= NODES_MAX; id++)
        forget(checks->of[id]);
    free(checks);
}
