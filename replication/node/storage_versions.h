/* Raises this node's storage version as it stores things, and remembers those of its peers.
 * Heartbeats carry them, and identity_check.c compares them. A worker saves them, so that no append
 * waits for that. */
#pragma once

#include "replication/node/version_store.h"
#include "replication/wire/network.h"

struct node;

struct storage_versions {
    struct two_copy_file file;
    struct version_table table; /* It may be ahead of the disk. */
    struct storage_chain shown; /* Its own chain at the start, which it sends on each link. */
    struct storage_version durable; /* Its latest on the disk. Peers are told no later one. */
    nodeset witnesses; /* Those that the disk names for `durable`. */
    bool joined; /* The node directory has its file. */
    bool warned; /* A failure to write has been reported. */

    uint64_t progress; /* What progress() gave at the last revision. */
    uint64_t rival_count; /* How often a peer has met another process of this node. */
    bool unsaved;
    uint64_t paced_ms; /* Limits the rate: each save moves it on by SAVE_INTERVAL_MS. */
    struct version_save *save; /* Under way, or NULL. */
};

int storage_versions_open(struct node *node, struct problem *problem);

/* Once the stored metadata is applied, and before any link is up. */
void storage_versions_start(struct node *node);
void storage_versions_close(struct node *node);

/* Forgets the versions of nodes whose ids have passed to later ones. As the node opens, the roster
 * also learns of those that its last run met. */
void storage_versions_follow_roster(struct node *node);

/* What this node tells a peer of its own version. */
struct storage_version storage_versions_own(const struct node *node, node_id peer);

/* What the chain that a peer shows on a lane must contain. */
struct storage_version storage_versions_known(const struct node *node, node_id peer,
                                              enum lane lane);
void storage_versions_learn(struct node *node, node_id peer, const struct storage_version *version);

/* Passes on what this node knows of all its peers. */
void storage_versions_encode_peers(struct node *node, struct codec *codec);
void storage_versions_learn_peers(struct node *node, struct codec *codec);

/* Writes the node directory's `joined` file, before the node first votes or registers. From then on
 * it refuses to start with an empty data directory. */
void storage_versions_mark_joined(struct node *node);

uint64_t storage_versions_step(struct node *node);
