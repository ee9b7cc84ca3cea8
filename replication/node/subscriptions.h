/* Answers clients' polls for gateway.c, and keeps up the view (metadata/view.h) of each mount whose
 * home is this node: a snapshot, and then an update for each command that concerns it.
 *
 * No command waits for a client. One that falls behind gets nothing until it has read what was
 * sent, and then a new snapshot. */
#pragma once

#include "replication/metadata/apply.h"
#include "replication/wire/message.h"

struct client_link;
struct node;

void subscriptions_on_poll(struct node *node, struct client_link *link,
                           const struct poll_message *poll);

/* Tells the mount why it cannot be served. */
void subscriptions_refuse(struct node *node, struct client_link *link, enum refusal refusal);

void subscriptions_on_applied(struct node *node, struct client_link *link,
                              const struct command *command, const struct change *change);

/* Sends some of those that are owed, and sets `owes_snapshots` if more can go in the next turn. */
void subscriptions_send_snapshots(struct node *node);
