/* Takes the network's events: frames, and links that come and go. It ignores peers that fail the
 * identity check. It parks a message whose sender had applied commands that concern its partition,
 * until this node has applied them too. */
#pragma once

#include "replication/wire/message.h"

struct node;

/* For direct links and forwarded ones alike. */
struct network_receiver links_receiver(struct node *node);

/* Whether the outbox may send such a message to a peer, or to this node. */
bool links_may_send(const struct node *node, node_id peer, enum message_type type);

/* Handles the parked messages that need wait no longer. */
void links_step(struct node *node);

/* Begins what waited for the identity check. */
void links_on_identity_checked(struct node *node);
