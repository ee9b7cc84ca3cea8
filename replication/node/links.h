/* Takes the network's events: frames, and links that come and go. It ignores peers that fail the
 * identity check. It pauses a data lane at a message whose sender had applied more metadata than
 * this node has, until this node has caught up. */
#pragma once

#include "replication/wire/message.h"

struct node;

/* Whether the outbox may send such a message to a peer, or to this node. */
bool links_may_send(const struct node *node, node_id peer, enum message_type type);

/* Resumes the lanes that waited for the metadata. */
void links_on_applied(struct node *node);

/* Begins what waited for the identity check. */
void links_on_identity_checked(struct node *node);
