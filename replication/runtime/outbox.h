/* The one place through which every message leaves. One for a peer goes to the network, or is
 * dropped if that link is down; one for this node itself is queued until node_step() delivers it.
 */
#pragma once

#include "replication/wire/message.h"

struct runtime;

struct outbox {
    struct loopback *loopback; /* Messages to this node, oldest first. */
    struct buffer scratch; /* For encoding. */
};

/* Fills in the metadata index. A MESSAGE_PRODUCE or MESSAGE_PROPOSE to this node is not queued, but
 * handled before this returns. */
void outbox_send(struct runtime *runtime, node_id peer, struct message *message);

/* Delivers what this node has sent to itself. */
void outbox_deliver(struct runtime *runtime);

void outbox_free(struct runtime *runtime);
