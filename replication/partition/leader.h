/* A replica that leads, for one epoch. leader.c keeps HW and the ISR, stream.c feeds the followers,
 * and leader_append.c takes writes and answers them. */
#pragma once

#include "replication/partition/partition.h"
#include "replication/partition/progress.h"
#include "replication/partition/rotation_barrier.h"
#include "replication/partition/status.h"

/* What has been sent to one follower. It is open while that replica's progress is `streaming`. */
struct follower_session {
    uint64_t id;
    uint64_t replica_epoch; /* The replica's, when its progress was last reset. */
    uint64_t next_offset;
    struct log_iterator *iterator; /* At next_offset, while the follower is behind; else NULL. */
    bool prefetched; /* The cursor's last read was cold, and a worker was sent for it. */

    uint64_t sent_bytes;
    uint64_t received_bytes;
    uint64_t sent_hw;
    uint64_t sent_flush_to;
    uint64_t hw_due_ms; /* When a newer HW stops waiting for a batch to ride on, or 0. */
};

/* A reply that is held until HW, or the flushed mark too, reaches `offset`. */
struct delayed_reply {
    struct delayed_reply *prev, *next;
    node_id node;
    uint64_t offset;
    bool durable;
    uint64_t expiry_ms; /* For a sync: its sender has given up by then. */
    struct message reply;
};

/* A change of epoch that the leader works towards by itself. */
struct leader_transfer {
    node_id transferee; /* The next leader: this one, if it is to finish a move. 0 for no change. */
    uint64_t since_ms;
    uint64_t leo; /* At that time. */
    uint64_t paused_ms; /* When writes were paused for the heir to copy the last of them, or 0. */
    uint64_t retry_ms;
};

struct leader {
    struct partition *partition;
    int32_t epoch;
    uint64_t started_ms;
    struct progress progress;
    struct follower_session streams[ASSIGNED_MAX]; /* Parallel to progress.replicas. */

    struct rotation_barrier barrier;
    struct delayed_reply *commits; /* In order of offset. */
    struct delayed_reply *syncs;
    uint64_t flush_to; /* The highest offset that anyone wants flushed. */
    bool overlapped; /* The last batch came while an earlier one was above HW. */
    uint64_t advanced_ms; /* When HW last moved. */

    /* A batch went to the followers but not into this log, so this epoch can write no more. */
    bool broken;
    uint64_t successor_ms; /* When it was asked to hand over, or 0. */
    struct leader_transfer transfer;

    bool proposing;
    struct call proposal;
    struct backoff backoff;
};

struct leader *leader_start(struct partition *partition);

/* Held replies are dropped: their senders hear of the next epoch, and ask its leader. */
void leader_stop(struct leader *leader);

/* The metadata has changed, within this epoch. */
void leader_update(struct leader *leader);

void leader_on_message(struct leader *leader, node_id from, const struct message *message);

/* Returns whether the peer mattered. */
bool leader_on_link(struct leader *leader, node_id peer);

uint64_t leader_step(struct leader *leader);

/* Answers a fetch, a write or a request with a bare verdict, having done nothing. */
void leader_refuse(struct partition_host *host, node_id from, const struct message *message,
                   enum error_code error);

/* Whether HW is at least what any earlier leader's was. */
bool leader_fresh(const struct leader *leader);

/* Whether these replicas hold the whole log. */
bool leader_drained(const struct leader *leader, nodeset replicas);

void leader_status(const struct leader *leader, struct leader_status *status);

/* leader_transfer.c */

void leader_transfer_update(struct leader *leader);
uint64_t leader_transfer_step(struct leader *leader, uint64_t now_ms);

/* Returns whether the change can be proposed now. */
bool leader_transfer_proposal(const struct leader *leader, struct command *command);

/* stream.c */

void follower_session_on_fetch(struct leader *leader, node_id from, const struct message *message);
void follower_session_on_ack(struct leader *leader, node_id from, const struct message *message);
void follower_session_close(struct leader *leader, uint32_t slot);

/* Sends a batch that is not in the log yet to each follower that is ready for it. */
void follower_session_offer(struct leader *leader, const struct batch *batch, struct slice payload);

/* Tells one node the present HW now, if it follows, because a reader or writer there waits. */
void follower_session_push_hw(struct leader *leader, node_id node);

uint64_t follower_session_step(struct leader *leader, uint64_t now_ms);

/* leader_append.c */

/* Returns false, having done nothing, if the gate bars the batch and it `may_wait`. */
bool leader_append_on_produce(struct leader *leader, node_id from, const struct message *message,
                              bool may_wait);

void leader_append_on_sync(struct leader *leader, node_id from, const struct message *message);

/* Sends the replies whose wait is over. */
void leader_append_release(struct leader *leader, uint64_t now_ms);

/* Drops the replies held for these nodes. */
void leader_append_forget(struct leader *leader, nodeset nodes);
