/* Finds the replicas of this node that have lost committed records without a trace, as those of a
 * copy that was taken a moment before the node died. heartbeats.c and registration.c call it.
 *
 * When a link comes up, each end sends the HW of every partition that the two share. A member of
 * the ISR or ELR holds all that is committed, so one that lacks such a point is suspect. */
#pragma once

#include "replication/wire/message.h"

struct node;

/* What each peer sent, until it has been compared with this node's logs. */
struct committed_points {
    nodeset senders;
    uint64_t indexes[NODES_MAX + 1]; /* Of the sender's metadata. */
    struct buffer points[NODES_MAX + 1];
};

void committed_points_encode(struct node *node, node_id peer, struct codec *codec);

/* Returns false if the bytes are malformed. */
bool committed_points_learn(struct node *node, node_id peer, uint64_t index, struct slice bytes);

/* Sets `lacks_committed` for each replica that lacks a point. Before the node has registered, it
 * cannot know whether it is in an ISR or ELR, so it leaves that to the controller. */
void committed_points_mark_lacking(struct node *node);

/* Once the node has registered, makes suspect each member of an ISR or ELR that lacks a point. */
void committed_points_step(struct node *node);
void committed_points_free(struct committed_points *points);
