/* Passes each message to the part that handles it, by one table. links.c calls it for what peers
 * send, and the outbox for what this node sends to itself. */
#pragma once

#include "replication/wire/message.h"

struct node;

/* The enum right bits of which a client needs one on the partition to send it. With none, no client
 * may. */
uint32_t dispatch_rights(enum message_type type);

/* Returns false if the message is malformed. */
bool dispatch_message(struct node *node, node_id from, const struct message *message);
