/* Checks a stretch of this node's replica for MESSAGE_VERIFY, and has what is damaged repaired. */
#pragma once

#include "replication/wire/message.h"

struct replica;

void scrub_on_request(struct replica *replica, node_id from, const struct request_message *request);
