/* Answers the RPCs that get their reply at once: MESSAGE_STAT, READ, STATUS, LOG_INFO, COPY_BLOCK
 * and COPY_ENTRY. node/dispatch.c calls it. */
#pragma once

#include "replication/wire/message.h"

struct replica;

void rpc_handlers_on_request(struct replica *replica, node_id from, const struct message *message);

/* The answer of a leader that is not fresh yet. A reader takes ERROR_NOT_FRESH for an outage, and
 * soon gives up. So it gets ERROR_FRESH_SOON if HW only waits for a saturated link, or for the
 * syncs of what has just crossed one. */
enum error_code rpc_handlers_not_fresh(const struct replica *replica);
