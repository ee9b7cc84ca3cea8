/* What has come on one data lane and cannot be handled yet: messages of which pieces are missing,
 * and messages that are ahead of this node's metadata. The second are parked, and so is all that
 * follows them for the same partition. node/links.c has one for each peer. */
#pragma once

#include "replication/wire/message.h"

enum {
    /* Well above what link_scheduler.c holds, and so can have begun to send. */
    PEER_INBOX_UNFINISHED_BYTES_MAX = 128 * MIB,
    PEER_INBOX_PARKED_BYTES_MAX = 8 * MIB,
};

/* A zeroed one is empty. */
struct peer_inbox {
    struct unfinished_frame *unfinished; /* Hashed by queue. */
    size_t unfinished_bytes;
    struct parked_partition *parked; /* Hashed by partition. */
    size_t parked_bytes;
};

/* Returns 0 with the whole frame, which the caller frees; -EAGAIN if more is to come; or -EPROTO.
 */
int peer_inbox_join(struct peer_inbox *inbox, const struct message *piece, struct buffer *frame);

/* Keeps a copy of the message if it must wait, with the metadata at `index`. Returns whether. */
bool peer_inbox_park(struct peer_inbox *inbox, const struct message *message, uint64_t index);
bool peer_inbox_has_parked(const struct peer_inbox *inbox, uint32_t partition_id);

/* If so, the link is to be paused. */
static inline bool peer_inbox_full(const struct peer_inbox *inbox)
{
    return inbox->parked_bytes >= PEER_INBOX_PARKED_BYTES_MAX;
}

/* Hands over the messages that need wait no longer. `handle` must leave the inbox alone. */
void peer_inbox_release(struct peer_inbox *inbox, uint64_t index,
                        void (*handle)(void *context, const struct message *message),
                        void *context);

void peer_inbox_clear(struct peer_inbox *inbox);
