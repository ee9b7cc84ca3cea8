/* A node's part in the forwarded links of others: it joins a tunnel from the host that asks to a
 * tunnel to the node that is asked for, and tells each end who is at the other. It passes the bytes
 * on unread. forwarding.c gives it the requests. */
#pragma once

#include "replication/wire/message.h"

struct node;

/* This node must have direct links to both. */
void relay_open(struct node *node, node_id from, const struct message *request);
