/* The leader's side of replication. A follower's valid fetch opens a session, on which the leader
 * sends batches and HW without being asked, and the follower acknowledges. leader.c and
 * leader_append.c call it.
 *
 * A follower that has all the log gets each batch straight from the writer's buffer. One that is
 * behind is fed from the log. Either way a message holds a copy of its bytes, so a later truncation
 * cannot change what is on its way. */
#pragma once

#include "replication/wire/message.h"

struct leader;

/* What has been sent to one follower. It is open while that replica's progress is `in_session`. */
struct follower_session {
    uint64_t id;
    uint64_t replica_epoch; /* A fetch that bears any other is refused. It outlasts the session. */
    uint64_t next_offset; /* At most the leader's LEO, unless the leader is broken. */
    struct log_iterator *iterator; /* At next_offset, while the follower is behind; else NULL. */
    bool prefetched; /* The iterator's last read was cold, and a worker was sent for it. */

    /* The difference is what is in flight, which a window limits. */
    uint64_t sent_bytes;
    uint64_t received_bytes; /* At most sent_bytes. */

    uint64_t sent_hw; /* At most the leader's HW. */
    uint64_t sent_flush_to;
    uint64_t hw_due_ms; /* When to send a newer HW by itself, if no batch has carried it; or 0. */
};

/* Opens a session, or tells the follower where its log has diverged, or refuses. */
void follower_session_on_fetch(struct leader *leader, node_id from, const struct message *message);
void follower_session_on_ack(struct leader *leader, node_id from, const struct message *message);

/* Sends nothing. `slot` is the replica's place in the assignment. */
void follower_session_close(struct leader *leader, uint32_t slot);

/* Sends a batch that is not in the log yet to each follower that is ready for it. */
void follower_session_offer(struct leader *leader, const struct batch *batch, struct slice payload);

/* Tells one node the present HW now, if it follows, because a reader or writer there waits. */
void follower_session_push_hw(struct leader *leader, node_id node);

/* Feeds the followers that are behind. Returns when to step again, or NEVER. */
uint64_t follower_session_step(struct leader *leader, uint64_t now_ms);
