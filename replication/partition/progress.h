/* A leader's arithmetic: HW, the flushed mark, lag, and what the ISR should be. No I/O, clock or
 * allocation. leader.c and follower_session.c call it.
 *
 * Offsets are exclusive: a remote LEO of 3 means that records 0 to 2 have arrived. */
#pragma once

#include "replication/base/base.h"

struct replica_progress {
    node_id node;
    bool known; /* It has fetched in this leader epoch, with its present replica epoch. */
    bool in_session; /* And that session is still open. */
    uint64_t leo; /* At most the leader's. 0 until it is known. */
    uint64_t flushed; /* At most `leo`. */

    /* It has all that the leader had at this time; 0 if it never had. */
    uint64_t caught_up_ms;

    /* Under load a follower is never level with the leader. Once it reaches `target_leo` it is
     * caught up as of `target_ms`, when that was the leader's LEO. */
    uint64_t target_leo;
    uint64_t target_ms;

    uint64_t saturated_ms; /* When the link to it was last overloaded with commits; or 0. */
};

struct progress {
    node_id self;

    /* flushed_mark <= hw <= leo, and epoch_start <= leo. None of them ever falls. */
    uint64_t epoch_start; /* The leader's LEO when it was elected. */
    uint64_t leo;
    uint64_t hw; /* Every replica that may be elected holds the records below it. */
    uint64_t flushed_mark; /* Every replica that HW waits for has flushed this far. */

    /* The leader is in both of these, unless the second is empty. */
    nodeset isr; /* As the controller has confirmed it. */
    nodeset proposed; /* The ISR that is asked for and neither granted nor refused yet, or 0. */
    nodeset eligible; /* Unfenced, and with room on their disks. */
    uint32_t min_isr;
    uint64_t lag_max_ms;
    uint64_t tolerated_lag_ms; /* The lag at which a saturated link begins to endanger writes. */
    bool commit_flushed; /* flush.ms=0: only flushed records count towards HW. */

    uint32_t replica_count;
    struct replica_progress replicas[ASSIGNED_MAX]; /* The leader's own is one of them. */
};

/* NULL if the node holds no replica. */
struct replica_progress *progress_replica(struct progress *progress, node_id node);

/* The leader's log is about to grow to `leo`. */
void progress_on_append(struct progress *progress, uint64_t leo, uint64_t now_ms);

/* A replica, which may be the leader, holds `leo` records, at most the leader's LEO. */
void progress_on_position(struct progress *progress, struct replica_progress *replica, uint64_t leo,
                          uint64_t flushed, uint64_t now_ms);

/* Recomputes HW and the flushed mark. */
void progress_advance(struct progress *progress, uint64_t now_ms);

/* Whether HW waits for this replica. */
bool progress_awaits(const struct progress *progress, const struct replica_progress *replica,
                     uint64_t now_ms);

/* Whether every member of the ISR has fetched in this epoch. One that has not may still hold
 * records of an earlier leader that this one lacks, and would commit them if it were elected. */
bool progress_isr_has_fetched(struct progress *progress);

/* Whether these replicas hold the whole log. */
bool progress_drained(const struct progress *progress, nodeset replicas);

/* The time since it was last caught up: 0 if it is now, and NEVER if it never was. */
uint64_t progress_lag_ms(const struct progress *progress, const struct replica_progress *replica,
                         uint64_t now_ms);

/* The ISR without the members that lag too much. If none does, with the followers that may join. */
nodeset progress_wanted_isr(const struct progress *progress, uint64_t now_ms);

/* How far a follower must flush to join the ISR, or 0 if more than that keeps it out. */
uint64_t progress_flush_to_join(const struct progress *progress,
                                const struct replica_progress *replica, uint64_t now_ms);

/* Whether HW waits for a follower whose link moves, but is overloaded. */
bool progress_awaits_link(const struct progress *progress, uint64_t now_ms);

/* When a replica that HW waits for will have lagged for too long, or NEVER. */
uint64_t progress_deadline(const struct progress *progress, uint64_t now_ms);
