/* Verifies the checksums of this node's replica for `isrfs verify`, and starts a repair of what is
 * damaged. Each MESSAGE_VERIFY checks the next part. node/dispatch.c calls it. */
#pragma once

#include "replication/wire/message.h"

struct replica;

void scrub_on_request(struct replica *replica, node_id from, const struct request_message *request);
