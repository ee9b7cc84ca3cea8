/* The rules by which a partition whose replicas nobody chose gains one, or replaces one whose node
 * is down. Its leader proposes that, in replica/self_repair.c, since only it knows the partition's
 * size. The state machine asks the same rules again, so that the leaders together neither copy too
 * many partitions at once nor promise the same room twice. No I/O. */
#pragma once

#include "replication/metadata/metadata.h"

/* What the moves under way amount to. */
struct move_load {
    uint32_t count; /* Of those that copy, whoever began them. */
    uint64_t bytes[NODES_MAX + 1]; /* By newcomer: what the automatic ones bring to its disk. */
};

struct automatic_move {
    node_id newcomer;
    node_id replaced; /* 0 if the partition gains a replica. */
    uint64_t bytes; /* What a replica takes on a disk. */
    uint64_t room_bytes; /* What the newcomer has for that. */
};

/* A node has been added. */
void automatic_move_raise_factors(struct metadata *metadata);

/* Whether it is to gain replicas, beyond those of a move under way. */
bool automatic_move_lacks_replicas(const struct metadata *metadata,
                                   const struct leadership *leadership);

/* The nodes whose replicas may be replaced, once they have been down for long enough. */
nodeset automatic_move_absent(const struct metadata *metadata, const struct leadership *leadership);

/* Likewise the newcomers that cannot catch up, because their disks are full. */
nodeset automatic_move_stuck(const struct metadata *metadata, const struct leadership *leadership);

/* The nodes that may be its newcomer, given the room. */
nodeset automatic_move_candidates(const struct metadata *metadata,
                                  const struct leadership *leadership);

/* It goes through all partitions. */
void automatic_move_measure_load(const struct metadata *metadata, struct move_load *load);

bool automatic_move_allowed(const struct metadata *metadata, const struct leadership *leadership,
                            const struct automatic_move *move, const struct move_load *load);

/* Where the partition goes by a move that is allowed. */
struct placement automatic_move_target(const struct leadership *leadership,
                                       const struct automatic_move *move);
