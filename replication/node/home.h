/* A client's stand-in for the quorum and the heartbeats. node.c steps it, and links.c and
 * dispatch.c pass it what the nodes send.
 *
 * The client polls every node, which shows who is up and renews its session's lease. One of them is
 * its *home*: that sends it its view of the metadata, and takes its commands. Any node will do, so
 * it picks one at random, and another when that one is silent or out of touch. */
#pragma once

#include "replication/base/backoff.h"
#include "replication/node/view_file.h"
#include "replication/wire/message.h"

struct node;

struct home {
    struct polled_node {
        uint64_t asked_ms;
        uint64_t subscription; /* As it was last told. */
        uint64_t received_bytes; /* On its link, when it was last heard from. */
        bool awaited; /* A poll is under way. */
        bool answered; /* On the present link. */
        node_id controller; /* By its last answer; 0 if it is out of touch. */
        struct backoff backoff; /* Between polls that wait for it to catch up. */
    } nodes[NODES_MAX + 1];

    uint64_t subscription; /* Rises with each new home, and each request for a snapshot. */
    bool subscribed; /* That subscription's snapshot has come. */
    uint32_t false_starts; /* Homes that were given up since, before their snapshot had come. */
    struct buffer update; /* The parts of it that have come. */
    struct view_file file;

    uint32_t refusal; /* The last that was reported. */
    uint64_t end_ms; /* Once this client is removed, it ends by then. Until then, 0. */
};

/* Loads the stored view. */
void home_open(struct node *node);
void home_close(struct node *node);

void home_on_link(struct node *node, node_id id, bool up);
void home_on_problem(struct node *node, const struct problem *problem);

/* These return false if the message is malformed. */
bool home_on_polled(struct node *node, node_id from, const struct message *message);
bool home_on_view(struct node *node, node_id from, const struct message *message);

uint64_t home_step(struct node *node);
