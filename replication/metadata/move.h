/* The rules by which a partition gets other replicas. The state machine applies them, and leaders
 * and the controller ask them what to propose. No I/O.
 *
 * A move adds its newcomers to the assignment, where they catch up like any follower. Once they are
 * in sync, the leader has the old replicas dropped. Each of these changes begins an epoch, so a
 * leader's assignment never changes under it.
 *
 *                 assignment   target   adding   ISR
 *     before      1,2,3                          1,2,3
 *     begun       1,2,3,4      4,2,3    4        1,2,3
 *     ready       1,2,3,4      4,2,3    4        1,2,3,4
 *     finished    4,2,3                          2,3,4 */
#pragma once

#include "replication/metadata/metadata.h"

/* How many partitions a removal or a rebalance copies at a time. */
enum { MOVES_AT_ONCE = 8 };

/* Where a partition is going: its target, or else its assignment. */
struct placement move_goal(const struct leadership *leadership);

/* The replicas that the move under way will drop. */
nodeset move_outgoing(const struct leadership *leadership);

/* Begins a move, or changes the one under way. Returns false, having changed nothing, if the
 * assignment would outgrow ASSIGNED_MAX. */
bool move_begin(struct metadata *metadata, struct meta_partition *partition,
                const struct placement *target);

/* The replica that must lead for the move to finish, or 0 while the move must wait. */
node_id move_finisher(const struct metadata *metadata, const struct leadership *leadership,
                      const struct partition_settings *settings);

/* Drops the old replicas. The finisher must lead. */
void move_finish(struct metadata *metadata, struct meta_partition *partition);

/* Drops the replicas of lost nodes at once, whatever they hold. If that leaves none that is sure to
 * be complete, a recovery election picks the best of the rest. If it leaves none at all, the
 * partition gets an empty replica on `fallback`. */
void move_write_off(struct metadata *metadata, struct meta_partition *partition, node_id fallback);

/* Whether the leader has a live newcomer to feed. */
bool move_copying(const struct metadata *metadata, const struct leadership *leadership);

/* Chooses a target that is rid of leaving nodes. Returns false if none of them can go now. */
bool move_plan_drain(const struct metadata *metadata, const struct leadership *leadership,
                     struct placement *target);
