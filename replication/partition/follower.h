/* A replica that copies its leader: it fetches, cuts where it has diverged, and appends what the
 * stream brings. Its HW comes only from a stream that the leader has validated. */
#pragma once

#include "replication/base/backoff.h"
#include "replication/wire/message.h"

struct partition;

struct follower {
    uint64_t stream; /* The fetch that is under way or open, or 0. Others' replies are dropped. */
    uint64_t streams_begun;
    struct backoff backoff;

    uint64_t received_bytes;
    uint64_t flush_to;
    struct position reported;
};

/* Forgets the stream. The next step fetches again, if it may. */
void follower_reset(struct follower *follower);

void follower_on_message(struct partition *partition, node_id from, const struct message *message);
uint64_t follower_step(struct partition *partition);
