/* Follows the membership that the metadata records, and stops this node once it has been removed
 * and holds nothing. The metadata listener and the links tell it of changes, and node.c steps
 * it. */
#pragma once

#include "replication/base/call.h"

struct node;

struct members {
    uint64_t review_ms;
    bool release_confirmed; /* A command of its own was applied since it was released. */

    struct call proposal;
};

void members_on_applied(struct node *node);

/* A peer has shown a certificate of that lap. It may be too new for the roster. */
void members_on_met(struct node *node, node_id id, uint32_t lap);

void members_on_controller(struct node *node);
void members_on_removed(struct node *node);
void members_review_soon(struct node *node);

/* For the start of a node that members_on_removed() has met before then. */
void members_stop_removed(struct node *node);

/* How many descriptors the links to the present members leave for the logs. */
uint32_t members_spare_descriptors(const struct node *node);

/* Whether this node is being removed, and has nothing left to hand over. */
bool members_departing(const struct node *node);

uint64_t members_step(struct node *node);
