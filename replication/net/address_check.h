/* Finds out whether a member answers at its address: it dials, asks one question and hangs up. A
 * link does not show that, as the other end may have dialed it. The answer is the address at which
 * that member has this node on record. transport.c and host/port.c use it. */
#pragma once

#include "replication/net/connection.h"

struct address_checks;

/* Called from the loop, once for each check that is not replaced. `answer` is NULL if none came. */
struct address_check_handler {
    void *context;
    void (*on_checked)(void *context, node_id peer, const char *answer);
};

/* `tls` must outlive it. */
struct address_checks *address_checks_new(struct event_base *events, const struct tls *tls,
                                          struct address_check_handler handler);
void address_checks_free(struct address_checks *checks);

/* In place of any check of that peer that is under way. */
void address_checks_start(struct address_checks *checks, node_id peer, const char *address);

/* For the other end. If a connection's first frame is the question, it answers and dismisses the
 * connection. Returns whether. */
bool address_check_answer(struct connection *connection, struct slice frame, const char *address);
