/* Passes each message to the part that handles it, by one table. links.c calls it for what peers
 * send, and the outbox for what this node sends to itself. */
#pragma once

#include "replication/wire/message.h"

struct node;

/* Returns false if the message is malformed. */
bool dispatch_message(struct node *node, node_id from, const struct message *message);
