/* A leader's answer to MESSAGE_STATUS: its view of the replicas, and then for each cursor its id
 * (64 bits) and the offset at which its files end (64 bits). replica/ encodes it, and client/ keeps
 * the last that it heard. */
#pragma once

#include "replication/metadata/cursor_table.h"
#include "replication/partition/partition.h"
#include "replication/partition/status.h"

/* A zeroed one says that nothing was heard. */
struct status_reply {
    struct leader_status *leader; /* Or NULL. */
    struct buffer cursor_ends;
};

/* Only on the leader. */
void status_reply_encode(const struct partition *partition, struct buffer *payload);

/* Replaces what was heard before. A malformed payload leaves `leader` as it was. */
void status_reply_decode(struct slice payload, struct status_reply *reply);
void status_reply_free(struct status_reply *reply);

/* Just past the last record that a cursor has yet to deliver, or 0 if there is none: as the leader
 * said (NEVER if it has not), and by this node's own log, which must be open. */
uint64_t status_reply_cursor_end(const struct status_reply *reply,
                                 const struct meta_cursor *cursor);
uint64_t cursor_end_in_log(const struct partition *partition, const struct meta_cursor *cursor);
