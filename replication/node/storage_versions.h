/* Keeps a node's own storage version rising, and remembers those of its peers. identity_check.c
 * judges by them. Saving is a worker's job, so that no append waits for it. */
#pragma once

#include "replication/node/version_store.h"
#include "replication/wire/network.h"

struct node;

struct versions {
    struct two_copy_file file;
    struct version_table table; /* It may be ahead of the disk. */
    struct storage_chain shown; /* On its links: its own chain as this process found it. */
    struct storage_version durable; /* Its own. No later one may be made known. */
    nodeset witnesses; /* Those that the disk names for `durable`. */
    bool joined; /* The node directory has its file. */
    bool warned; /* That it cannot be written. */

    uint64_t progress; /* What the node had done as of its last revision. */
    uint64_t rival_count; /* How often a peer has met another process of this node. */
    bool unsaved;
    uint64_t paced_ms; /* When the saves so far would have ended, at their steady pace. */
    struct version_save *save; /* Under way, or NULL. */
};

int versions_open(struct node *node, struct problem *problem);

/* Once the stored metadata is applied, and before any link is up. */
void versions_start(struct node *node);
void versions_close(struct node *node);

/* What this node tells a peer of its own version. */
struct storage_version versions_own(const struct node *node, node_id peer);

/* What the chain that a peer shows on a lane must contain. */
struct storage_version versions_known(const struct node *node, node_id peer, enum lane lane);
void versions_learn(struct node *node, node_id peer, const struct storage_version *version);

/* Passes on what this node knows of all its peers. */
void versions_encode_peers(struct node *node, struct codec *codec);
void versions_learn_peers(struct node *node, struct codec *codec);

/* The node is about to have something to forget: from now on it refuses an empty data directory. */
void versions_mark_joined(struct node *node);

uint64_t versions_step(struct node *node);
