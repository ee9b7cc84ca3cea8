/* The leader's side of streams that are read on other nodes. It holds each MESSAGE_CONSUMER_FETCH
 * until it can be answered, as Kafka does. A MESSAGE_READ or MESSAGE_COPY_BLOCK waits in the same
 * line, for room on the link. node/ passes it the requests and steps it. */
#pragma once

#include "replication/wire/message.h"

struct replica;

/* Replaces any earlier fetch with the same id. A request without a payload only cancels that. */
void delayed_fetches_on_request(struct replica *replica, node_id from,
                                const struct message *message);

/* Drops the fetches of these nodes, without a reply. */
void delayed_fetches_forget(struct replica *replica, node_id peer);
void delayed_fetches_step(struct replica *replica);
