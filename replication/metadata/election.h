/* The rules by which a partition's leader, ISR, ELR and last-known set change. They run on every
 * node, as it applies a command. No I/O.
 *
 * The leader is the first ISR member in the assignment, or failing that the first live ELR member.
 * The ELR is safe to elect from because HW stops while the ISR is below its minimum, so whoever
 * left then lacks nothing committed. With a minimum of 2:
 *
 *                                ISR      ELR    last known
 *     all are in sync            1,2,3
 *     3 is fenced                1,2                          HW moves on without 3
 *     2 is fenced                1        2                   HW stops
 *     1 is fenced                         1,2                 either may lead when it is back
 *     1 is back, from a power cut         2      1            only 2 may
 *
 * Each function leaves the partition with a leader if it may have one. After LEADER_EPOCH_MAX it
 * may not. */
#pragma once

#include "replication/metadata/metadata.h"

/* The candidate with the fewest replicas. Of equals, the first from `start` on, wrapping round. */
node_id election_least_loaded(const struct metadata *metadata, nodeset candidates, node_id start);

/* Chooses the replicas of a new partition, so as to spread leaders and replicas over the nodes. */
void election_place(const struct metadata *metadata, uint32_t count, struct leadership *leadership);

/* Starts a partition whose replicas are all empty. */
void election_begin(const struct metadata *metadata, struct meta_partition *partition);

/* Catches up with changes of settings, and with nodes that were fenced, came back or filled up. */
void election_review(const struct metadata *metadata, struct meta_partition *partition);

/* Voids what was known of one replica, because its node has started again or its log is suspect.
 * A suspect also leaves the ELR. */
void election_reset_replica(const struct metadata *metadata, struct meta_partition *partition,
                            node_id id, uint64_t replica_epoch, bool suspect);

/* Sets the ISR that the leader has proposed, once the caller has checked it. */
void election_set_isr(const struct metadata *metadata, struct meta_partition *partition,
                      nodeset isr);

/* Begins a new epoch under an ISR member. */
void election_hand_over(const struct metadata *metadata, struct meta_partition *partition,
                        node_id id);

/* The assignment has changed: begins a new epoch under the same leader, if there is one. */
void election_renew(const struct metadata *metadata, struct meta_partition *partition);

/* Takes nodes that are no longer replicas out of every set. With neither ISR nor ELR left, all the
 * other replicas are the last known. */
void election_forget(const struct metadata *metadata, struct meta_partition *partition,
                     nodeset gone);

/* Begins a new epoch, in a partition without a leader, under a replica that may lack records. */
void election_elect_recovered(const struct metadata *metadata, struct meta_partition *partition,
                              node_id id, bool unclean);
