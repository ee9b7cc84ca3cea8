/* The leader's side of writes and syncs. It gives batches their offsets, drops duplicates, and
 * holds each reply until the batch is as safe as its writer asked. leader.c calls it. */
#pragma once

#include "replication/wire/message.h"

struct leader;

struct leader_append {
    /* Batches that wait at the rotation barrier, in order of arrival. They have no offsets yet. */
    struct waiting_batch *waiting;
    size_t waiting_bytes; /* The memory that they take. */

    struct delayed_reply *commits; /* Replies to writes. Their offsets never fall along the list. */
    struct delayed_reply *syncs; /* Replies to syncs, in no order. */
    uint64_t acknowledged; /* LEO, when a batch was last acknowledged ahead of HW. */
    bool overlapped; /* The last batch came while an earlier one was above HW. */
};

void leader_append_on_produce(struct leader *leader, node_id from, const struct message *message);
void leader_append_on_sync(struct leader *leader, node_id from, const struct message *message);

/* These three are for leader_import.c too. */

/* Whether a new batch may go into the log now. */
enum error_code leader_append_admit(const struct leader *leader, bool await_commit);

/* Places a batch at LEO, and gives it to the followers and the log. Returns whether the log has it;
 * if not, the leader is broken. */
bool leader_append_store(struct leader *leader, struct batch *batch, struct slice payload);

/* Holds a MESSAGE_REPLY until `offset` is committed, or with `durable` flushed too. */
void leader_append_reply_at(struct leader *leader, node_id node, uint64_t offset, bool durable,
                            const struct message *reply);

/* Takes the waiting batches that the rotation barrier now lets pass, and refuses those that have
 * waited too long. Returns when to call it again, or NEVER. */
uint64_t leader_append_resume(struct leader *leader);

/* Sends the replies whose wait is over. */
void leader_append_release(struct leader *leader, uint64_t now_ms);

/* Drops these nodes' waiting batches, and the replies held for them. */
void leader_append_forget(struct leader *leader, node_id peer);
