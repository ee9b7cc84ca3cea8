/* Keeps out a node that runs on an old copy, a second copy or an empty data directory. It has
 * forgotten votes and records, so it could undo what is committed.
 *
 * Each start is held against the node directory, and then against what every peer remembers. Until
 * those that can be reached have answered, the node sends and takes nothing but heartbeats on the
 * control lane: so it neither votes nor registers. links.c asks and tells this module. */
#pragma once

#include "replication/wire/message.h"

struct node;
struct node_options;
struct storage_identity;

struct identity_check {
    bool passed;
    nodeset answered;
    nodeset rivalled; /* Peers that have yet to be told that they have a second process. */
    uint64_t deadline_ms; /* For the others. */
};

/* Comes before the storage is opened, so that a wrong data directory is left as it is. */
int identity_check_check_directory(const struct node_options *options,
                                   const struct storage_identity *claim, struct problem *problem);

void identity_check_start(struct node *node);

/* Whether such a message may be neither sent nor taken yet. */
bool identity_check_holds_back(const struct identity_check *identity_check, enum message_type type);

/* Whether the process at the other end of a link has the storage that is known for that peer. */
bool identity_check_genuine(const struct node *node, node_id peer, enum lane lane);

void identity_check_on_link(struct node *node, const struct link_event *event);

/* From a genuine peer. Returns whether it made sense. */
bool identity_check_on_heartbeat(struct node *node, node_id peer, const struct message *message);

/* Stops the node if the metadata knows its id as another storage, or as a later start. */
void identity_check_on_applied(struct node *node);

/* Sets `passed` once there is nobody left to wait for. */
uint64_t identity_check_step(struct node *node);
