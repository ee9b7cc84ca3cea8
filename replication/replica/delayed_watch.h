/* The leader's side of inotify on nodes without a replica. It holds one MESSAGE_WATCH of each, and
 * answers it when HW has moved, with the files that grew. node/ passes the requests and steps it.
 */
#pragma once

#include "replication/wire/message.h"

struct replica;

void delayed_watches_on_request(struct replica *replica, node_id from,
                                const struct message *message);
void delayed_watches_step(struct replica *replica);
void delayed_watches_free(struct replica *replica);
