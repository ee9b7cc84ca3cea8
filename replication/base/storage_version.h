/* How far a node's storage has got, so that a copy of it can be told from the real one. No I/O.
 * A node shows its chain on every link; its peers and its node directory remember a version; and a
 * chain that does not contain that version belongs to an old copy, a second one or an empty one.
 *
 * For example, a backup is taken at incarnation 4, and the node goes on to 6. Peers remember 6, so
 * the restored backup, whose chain ends at 4, is refused.
 *
 * Only a start that the controller has registered enters the chain, so a refused copy gains nothing
 * by starting again. A version is made known only once it is on the disk, so no crash takes a
 * genuine node back behind one.
 *
 * A chain has room for only so many starts. It keeps the last one that each peer has witnessed, so
 * a copy cannot push the evidence out of it by starting often. */
#pragma once

#include "replication/base/codec.h"

enum { STORAGE_CHAIN_MAX = 32 };

/* One registered start. */
struct incarnation {
    uint32_t number; /* 0 for none. */
    uint64_t token; /* Random, as two histories may use one number; 0 under release 1.0.0. */
    uint64_t revision; /* Rises while that process stores things. */
};

struct storage_version {
    uint64_t storage_id; /* 0 if nothing is known. */
    struct incarnation incarnation;
    node_id witness; /* The peer that was told so by the node itself, or 0. */
};

struct storage_chain {
    uint64_t storage_id;
    uint64_t token; /* Of the running process, all of whose versions count as contained; or 0. */
    uint32_t count;
    struct incarnation incarnations[STORAGE_CHAIN_MAX]; /* Oldest first. */
    nodeset witnesses[STORAGE_CHAIN_MAX]; /* Of each: the peers that may have been told of it. */
    uint32_t dropped_number; /* The highest that has been dropped for want of room. */
};

bool storage_chain_contains(const struct storage_chain *chain,
                            const struct storage_version *version);
struct storage_version storage_chain_latest(const struct storage_chain *chain);

/* Raises the revision of the running process, which has registered as incarnation `number`. */
void storage_chain_advance(struct storage_chain *chain, uint32_t number, nodeset witnesses);

/* Whether `news` should replace `known`, as what is remembered of a node. */
bool storage_version_supersedes(const struct storage_version *news,
                                const struct storage_version *known);

void incarnation_code(struct codec *codec, struct incarnation *incarnation);
void storage_version_code(struct codec *codec, struct storage_version *version);
void storage_chain_code(struct codec *codec, struct storage_chain *chain);
