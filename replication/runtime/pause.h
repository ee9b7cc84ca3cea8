/* A process that was stopped, or whose host was suspended, may have lost its leaderships and its
 * place in any ISR without having heard of it. So after a pause it asks its peers how far the
 * metadata has got, and whatever claims to be fresh waits until it has caught up with them.
 *
 * The question and the answer travel in heartbeats. What was sent before the pause ended, and lay
 * in a socket, answers an earlier question. */
#pragma once

#include "replication/wire/message.h"

struct runtime;

struct pause {
    uint64_t seen_ms; /* When the process was last seen to run, or 0; */
    int64_t seen_wall_ms; /* by both clocks, as only this one runs through a suspension. */
    bool in_touch; /* With the controller, then. */

    uint32_t count; /* Of pauses. It is the question's number. */
    uint64_t resumed_ms; /* When the last ended; 0 once the node has caught up. */
    nodeset answered;
};

/* Whether the node has yet to catch up after a pause. It looks at the clocks, because a call may
 * come before the first step. Partitions are woken when that is over. */
bool pause_catching_up(struct runtime *runtime);

/* Returns whether the peer has been paused, and is owed a heartbeat at once. */
bool pause_on_heartbeat(struct runtime *runtime, node_id peer, const struct heartbeat *heartbeat);

/* `caught_up` says whether the node has caught up in this very step. */
uint64_t pause_step(struct runtime *runtime, bool *caught_up);
