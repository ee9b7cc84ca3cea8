/* Serves clients. links.c passes it their links and frames, the metadata listener tells it of each
 * command, and node.c steps it.
 *
 * A client may run any program. So whatever it sends is decoded, checked against its rights, and
 * stamped with the name in its certificate here, before any other part of the node sees it.
 * client_requests.c does that for requests and commands, subscriptions.c sends the views, and
 * client_turns.c decides whose frame is next. */
#pragma once

#include "replication/base/budget.h"
#include "replication/metadata/apply.h"
#include "replication/node/client_turns.h"

struct node;

struct gateway {
    struct budget_limit link_limit;
    struct budget links; /* By client. */
    struct budget work; /* Commands and snapshots since the last review, by client. */
    struct client_turns turns;
    uint64_t review_ms;
    bool owes_snapshots;
    uint64_t released_index; /* The metadata index when parked messages were last looked at. */
};

void gateway_init(struct node *node);
void gateway_free(struct gateway *gateway);

void gateway_on_link(struct node *node, const struct link_event *event);

/* As on_frame() of struct network_receiver. */
bool gateway_on_frame(struct node *node, node_id peer, struct slice frame);

/* `command` is NULL after a snapshot. */
void gateway_on_applied(struct node *node, const struct command *command,
                        const struct change *change);

uint64_t gateway_step(struct node *node);
