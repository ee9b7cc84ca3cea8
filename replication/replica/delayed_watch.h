/* The leader's side of inotify on nodes that have no replica. It holds one MESSAGE_WATCH for each
 * such node. When HW moves, it answers with the files that grew. node/ passes it the requests and
 * steps it. */
#pragma once

#include "replication/wire/message.h"

struct replica;

void delayed_watches_on_request(struct replica *replica, node_id from,
                                const struct message *message);
void delayed_watches_step(struct replica *replica);
void delayed_watches_forget(struct replica *replica, node_id peer);
