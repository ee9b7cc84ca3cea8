/* Which of its peers this node cannot reach at their recorded addresses. They may work all the
 * same, through a relay or because they dial, until one more thing fails. So `health` names them.
 * links.c passes on the network's events, and heartbeats.c reviews it. */
#pragma once

#include "replication/wire/network.h"

struct node;

struct reachability {
    bool deaf; /* This node does not listen at its own address. */
    nodeset confirmed; /* The latest check succeeded, and was of this process and this address. */
    struct {
        uint64_t token; /* Of the process that was last linked. */
        uint64_t due_ms; /* NEVER while a check is under way. */
    } of[NODES_MAX + 1];
};

void reachability_on_link(struct node *node, const struct link_event *event);
void reachability_on_address(struct node *node, node_id id);

/* Begins the checks that are due. */
void reachability_review(struct node *node);

/* Of itself and the members that it is linked to. A client dials its links, and checks none. */
nodeset reachability_unreached(const struct node *node);
