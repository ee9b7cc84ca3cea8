/* struct network for a client, which listens on no port. host/ makes one in place of a transport.
 *
 * It keeps one connection to each node of the roster. That carries both lanes, and is announced as
 * the data lane. It dials again after a random delay, so that a fleet does not return at once. */
#pragma once

#include "replication/net/tls.h"
#include "replication/wire/network.h"

struct event_base;
struct uplinks;

/* Both must outlive it. */
struct uplinks *uplinks_new(struct event_base *events, const struct tls *tls);

/* Closes every connection, without telling the receiver. */
void uplinks_free(struct uplinks *uplinks);

/* Its send_now() must be called at the end of every turn. It has no host_answers(). */
struct network *uplinks_network(struct uplinks *uplinks);

/* Comes before the turn of the loop that follows the first set_roster(). */
void uplinks_start(struct uplinks *uplinks, struct network_receiver receiver);
