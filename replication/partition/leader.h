/* A replica that leads, for one epoch. partition.c starts, feeds and stops it. It moves HW and asks
 * the controller for changes of the ISR. Each of its parts has a file of its own:
 *
 *     leader_append      takes writes, and holds their replies
 *     follower_session   sends batches to the followers
 *     progress           works out HW and who is in sync
 *     rotation_barrier   keeps writes out of a file that is being rotated
 *     leader_transfer    passes the lead on, and finishes moves */
#pragma once

#include "replication/partition/follower_session.h"
#include "replication/partition/leader_append.h"
#include "replication/partition/leader_transfer.h"
#include "replication/partition/progress.h"
#include "replication/partition/rotation_barrier.h"
#include "replication/partition/state.h"
#include "replication/partition/status.h"

struct leader {
    struct partition *partition;

    /* The partition's leader epoch and its assignment are both fixed for this structure's life. */
    int32_t epoch;
    uint64_t started_ms;
    struct progress progress; /* Its `leo` is the log's: only this leader appends, and none cuts. */
    struct follower_session sessions[ASSIGNED_MAX]; /* Parallel to progress.replicas. */

    struct leader_append append;
    struct rotation_barrier barrier;
    uint64_t flush_to; /* The highest offset that anyone wants flushed. It never falls. */
    uint64_t advanced_ms; /* When HW last moved. */

    /* A batch went to the followers but not into this log. Another batch at that offset would make
     * two logs differ within one epoch, so the leader appends no more, and ends its epoch. */
    bool broken;
    uint64_t successor_ms; /* When the controller asked it to hand over, or 0. */
    struct leader_transfer transfer;

    bool proposing; /* Without this, progress.proposed is 0. */
    struct call proposal;
    struct backoff backoff;
};

/* For a serving replica that the metadata names as leader. It adds the epoch to the epoch cache. */
struct leader *leader_start(struct partition *partition);

/* Held replies are dropped: their senders hear of the next epoch, and ask its leader. */
void leader_stop(struct leader *leader);

/* The metadata has changed, within this epoch. */
void leader_update(struct leader *leader);

void leader_on_message(struct leader *leader, node_id from, const struct message *message);

/* The link to a peer went up or down. Returns whether that peer holds a replica. */
bool leader_on_link(struct leader *leader, node_id peer);

/* Does what has become due. Returns when to step again, or NEVER. */
uint64_t leader_step(struct leader *leader);

/* Whether HW is at least what any earlier leader's was, so that sizes may be given to readers.
 * A follower elected with LEO 10 and HW 7 cannot tell if 8 and 9 were committed and read. It is
 * fresh once its HW has reached 10. */
bool leader_fresh(const struct leader *leader);

/* Whether these replicas hold the whole log. */
bool leader_drained(const struct leader *leader, nodeset replicas);

void leader_status(const struct leader *leader, struct leader_status *status);
