/* The leader's side of other nodes' streams: it holds each MESSAGE_CONSUMER_FETCH until it can be
 * answered. node/ passes the requests and steps it. */
#pragma once

#include "replication/wire/message.h"

struct replica;

void delayed_fetches_on_request(struct replica *replica, node_id from,
                                const struct message *message);

/* Drops those of these nodes. */
void delayed_fetches_forget(struct replica *replica, nodeset nodes);
uint64_t delayed_fetches_step(struct replica *replica);
