/* Frames over one TLS connection. link_table.c opens it, and transport.c sends on it.
 *
 * OpenSSL never touches the socket. It reads from one large recv() and writes into a queue that
 * leaves in one send(), so the count of system calls does not depend on the count of records. */
#pragma once

#include "replication/net/tls.h"
#include "replication/wire/network.h"

struct connection;
struct event_base;
struct handshaker;

/* These come from the loop, never from within a connection_ call. Only on_end() may free the
 * connection that it is called for. */
struct connection_handler {
    void (*on_secure)(void *context); /* The handshake has finished. */
    bool (*on_frame)(void *context, struct slice frame); /* As in struct network_receiver. */
    void (*on_drained)(void *context); /* As LINK_DRAINED. */
    void (*on_problem)(void *context, const struct problem *problem); /* on_end() follows. */
    void (*on_end)(void *context, int error);
};

enum {
    RECEIVE_BYTES_MAX = 256 * KIB, /* For one connection in one turn of the loop. */
    HANDSHAKE_TIMEOUT_MS = 5000,
};

/* What the connections of one loop have in common. */
struct connection_shared {
    struct event_base *events;
    const struct tls *tls;
    struct handshaker *handshaker; /* Needed only for connections that are accepted. */
    const struct connection_handler *handler;
    uint32_t handshake_timeout_ms;
    uint8_t received[RECEIVE_BYTES_MAX]; /* Always used up before the next recv(). */
};

struct connection_options {
    int fd; /* Connected and non-blocking. The connection takes it over. */
    bool dialing;
    nodeset allowed;
    const struct roster *roster; /* Says who is shut out. May be NULL. */
    const char *who; /* Names the other end in problems. */
    void *context;
};

/* Until connection_establish() its frames must be as small as a hello, and its time is limited. */
struct connection *connection_new(struct connection_shared *shared,
                                  const struct connection_options *options);
void connection_free(struct connection *connection);

/* Lifts those limits. It ends when the other host has taken nothing for `silence_max_ms`. */
void connection_establish(struct connection *connection, const char *who, int silence_max_ms);

/* From now on it reports to this handler. It also keeps no buffers of OpenSSL's while it is idle,
 * since there may be thousands like it. */
void connection_hand_over(struct connection *connection, const struct connection_handler *handler,
                          void *context);

/* Valid from on_secure(). */
const struct identity *connection_identity(const struct connection *connection);

void connection_send(struct connection *connection, struct slice head, struct slice body);
void connection_flush(struct connection *connection);
struct link_state connection_state(const struct connection *connection);
bool connection_host_answers(const struct connection *connection);

bool connection_paused(const struct connection *connection);
void connection_resume(struct connection *connection);

/* Both stop the frames at once, and lead to on_end(). Dismissing first lets the other end read
 * what is queued. */
void connection_end(struct connection *connection, int error);
void connection_dismiss(struct connection *connection, int error);
