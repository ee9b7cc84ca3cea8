/* Takes the network's events: frames, and links that come and go. It keeps out peers that are not
 * who they were, and holds a frame back until the metadata that its sender had is applied here. */
#pragma once

#include "replication/wire/message.h"

struct node;

/* Whether the outbox may send such a message to a peer, or to this node. */
bool links_may_send(const struct node *node, node_id peer, enum message_type type);

/* Resumes the lanes that waited for the metadata. */
void links_on_applied(struct node *node);

/* Begins what waited for the identity check. */
void links_on_identity_checked(struct node *node);
