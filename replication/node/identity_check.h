/* Keeps out a node that runs on an old copy, a second copy or an empty data directory. It has
 * forgotten votes and records, so it could undo what is committed.
 *
 * At each start, the storage's version (base/storage_version.h) is compared with the one in the
 * node directory, and then with what every peer remembers. Until the peers in reach have answered,
 * the node neither sends nor takes Raft messages and proposals: so it neither votes nor registers.
 * node.c steps this, and links.c and dispatch.c pass it their events. */
#pragma once

#include "replication/wire/message.h"

struct node;
struct node_options;
struct storage_identity;

struct identity_check {
    bool passed;
    nodeset answered; /* Peers whose heartbeat shows that they accept this storage. */
    nodeset rivalled; /* Peers that have yet to be told that they have a second process. */
    uint64_t deadline_ms; /* It passes then, even if some peers have not answered. */

    /* Each peer's frames that may not be taken yet, as slices of base/codec.h. Raft would take up
     * to a heartbeat to send them again, and all of the mount's writers would wait for that. */
    struct buffer held[NODES_MAX + 1];
};

/* Comes before the storage is opened, so that a wrong data directory is left as it is. */
int identity_check_data_directory(const struct node_options *options,
                                  const struct storage_identity *expected, struct problem *problem);

void identity_check_start(struct node *node);
void identity_check_close(struct identity_check *identity_check);

/* Whether such a message may be neither sent nor taken yet. */
bool identity_check_blocks(const struct identity_check *identity_check, enum message_type type);

/* Keeps the frame of such a message in `held`, if there is room, until its link ends. */
void identity_check_hold(struct identity_check *identity_check, node_id peer, struct slice frame);

/* Whether the process at the other end of a link has the storage that is known for that peer. */
bool identity_check_genuine(const struct node *node, node_id peer, enum lane lane);

void identity_check_on_link(struct node *node, const struct link_event *event);

/* From a genuine peer. Stops this node if that remembers a version which this storage lacks.
 * Returns false if the message is malformed. */
bool identity_check_on_heartbeat(struct node *node, node_id peer, const struct message *message);

/* Stops the node if the metadata knows its id as another storage, or as a later start. */
void identity_check_on_applied(struct node *node);

/* Sets `passed` once there is nobody left to wait for. */
uint64_t identity_check_step(struct node *node);
