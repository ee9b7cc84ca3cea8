/* Finds out whether a member answers at its address: it dials, shakes hands and hangs up. A link
 * does not show that, as the other end may have dialed it. transport.c has one of these. */
#pragma once

#include "replication/net/connection.h"

struct address_checks;

/* What the arguments point to must outlive it. */
struct address_checks *address_checks_new(struct event_base *events, const struct tls *tls,
                                          const struct network_receiver *receiver);
void address_checks_free(struct address_checks *checks);

/* As check_address() of struct network. */
void address_checks_start(struct address_checks *checks, node_id peer, const char *address);
