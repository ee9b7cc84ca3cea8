/* A replica that copies its leader. It fetches, truncates where it has diverged, and appends what
 * the leader then sends. partition.c calls it.
 *
 * It truncates only on the leader's answer, never to its own HW, which may be behind. And it takes
 * HW only within a session, which the leader opens once it has found that the logs agree. */
#pragma once

#include "replication/base/backoff.h"
#include "replication/wire/message.h"

struct partition;

struct follower {
    /* The id of the session that is asked for or open, or 0. Only a serving replica that does not
     * lead has one. Messages of any other session are dropped. */
    uint64_t session;
    uint64_t sessions_begun; /* Never falls, so this process uses no id twice. */
    struct backoff backoff;

    /* Within the session. */
    uint64_t received_bytes;
    uint64_t reported_bytes; /* Those of them that the leader has been told of. */
    uint64_t flush_to; /* As the leader last asked. */
    struct position reported; /* In the fetch, or the last acknowledgement. */

    /* APPENDs that wait until a new epoch is durable, so that they need not cross the link again.
     * Each is a struct message and then its payload. */
    struct buffer held;
};

/* Forgets the session. The next step fetches again, if it may. */
void follower_reset(struct partition *partition);

void follower_on_message(struct partition *partition, node_id from, const struct message *message);

/* Fetches, flushes or acknowledges. Returns when to step again, or NEVER. */
uint64_t follower_step(struct partition *partition);
