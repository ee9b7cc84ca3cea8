/* Answers the RPCs that get their reply at once: MESSAGE_STAT, READ, STATUS, LOG_INFO, COPY_BLOCK
 * and COPY_ENTRY. node/dispatch.c calls it. */
#pragma once

#include "replication/wire/message.h"

struct replica;

void rpc_handlers_on_request(struct replica *replica, node_id from, const struct message *message);
