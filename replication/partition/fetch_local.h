/* Answers a stream's fetch request from this node's own log, below its HW. The stream may be on
 * this node, or on another that has asked this one as the leader. */
#pragma once

#include "replication/partition/state.h"
#include "replication/wire/fetch_result.h"

/* The caller sets `fetch`, and zeroes the rest. It points to nothing in the log, which may be cut
 * or closed between two attempts. */
struct local_fetch {
    struct fetch_request fetch; /* Its `from` moves past records that are not selected. */
    uint64_t hint; /* As in struct log_walk. */
    uint32_t walked; /* Batches passed so far. */
    bool prefetched; /* The last attempt was cold, and a worker was sent. */
};

/* One attempt, of bounded cost, which fills in a zeroed result and returns 0; or else
 *
 *     -ENODATA   the request waits, and HW has to move first;
 *     -EAGAIN    the bytes are cold, and the log's observer will be told when they are not;
 *     -EBADMSG   they are damaged, which the partition's host has been told.
 *
 * FETCH_RESULT_TAKEN_BACK is certain only from a fresh leader: other logs may be behind. */
int fetch_local(struct partition *partition, struct local_fetch *local_fetch,
                struct fetch_result *result);

/* Whether the log has nothing for this filter from `offset` on, not even above HW, and has lost
 * nothing there. It knows where each file ends, so no batch is read. Never true of all files. */
bool fetch_local_past_end(const struct partition *partition, struct file_filter filter,
                          uint64_t offset);
