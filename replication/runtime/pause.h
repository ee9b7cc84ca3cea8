/* Catching up after a pause. A process that was stopped, or whose host was suspended, may have lost
 * its leaderships and its place in any ISR without having heard of it. So it asks its peers how far
 * the metadata has got, and fresh reads wait until it has applied that much. node/ steps this.
 *
 * The question and the answer travel in heartbeats. After its third pause a node sends
 * `pause_count` 3, and each peer echoes that as `your_pause_count`. A heartbeat that lay in a
 * socket during the pause still says 2, and so does not count as an answer. */
#pragma once

#include "replication/wire/message.h"

struct runtime;

struct pause {
    uint64_t seen_ms; /* When the process was last seen to run; 0 before the first step. */
    int64_t seen_wall_ms; /* The same by the wall clock, which also runs through a suspension. */
    bool in_touch; /* It was in touch with the controller then. */

    uint32_t count; /* Of pauses so far. */
    uint64_t resumed_ms; /* When the last ended; 0 once the node has caught up. */
    nodeset answered; /* The nodes that have echoed `count`, and this one. */
};

/* Whether the node has yet to catch up after a pause. It checks the clocks itself, because a read
 * may arrive before the first step after the pause. All partitions are woken once it has caught
 * up. */
bool pause_catching_up(struct runtime *runtime);

/* Returns whether the peer reports a new pause, and so should be sent a heartbeat at once. */
bool pause_on_heartbeat(struct runtime *runtime, node_id peer, const struct heartbeat *heartbeat);

/* `caught_up` says whether the node has caught up in this very step. */
uint64_t pause_step(struct runtime *runtime, bool *caught_up);
