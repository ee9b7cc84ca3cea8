/* A partition's open streams on this node. The client_partition embeds them, and the node steps
 * them.
 *
 *     reader --.                  .-- fetch_local() on this node
 *     reader ---+-- shared_fetch -+
 *     reader --'                  '-- RPC -- delayed_fetch -- fetch_local() on the leader
 *
 * Readers at the same position share one fetch and its result. Only one fetch is made ahead, so a
 * reader that stops reading holds two results and causes no more work. Nor does one that
 * waits for a quiet file: its fetch is parked on both nodes (partition/purgatory.h). */
#pragma once

#include "replication/base/multimap.h"
#include "replication/base/problem.h"
#include "replication/wire/message.h"

struct client_partition;
struct removed_file;

struct streams {
    struct reader *readers;
    struct multimap
        by_file; /* Those that are no cursor's, by their filter's id: 0 for all files. */
    struct fetch_listener *due; /* Of those whose fetch has ended, until their turn. */
    struct shared_fetch *shared_fetches; /* The latest for each request that can be shared. */
    struct fetch_waiter *awake_fetches; /* Those that have neither ended nor been parked. */

    bool stepping; /* Within readers_step(). */
    bool begun; /* A fetch was begun or put off in this step, and waits for the next turn of the
                   loop. */

    /* The highest HW that a leader has given, and the partition's unclean epoch at the time. */
    struct log_point heard;
};

/* Ends every reader's call with `problem`, as the partition or the node goes. */
void readers_fail(struct client_partition *partition, const struct problem *problem);
void readers_free(struct client_partition *partition);

/* Readers that had yet to read a rotated file will fail when they get to it. */
void readers_on_file_removed(struct client_partition *partition, const struct removed_file *file);

/* Advances the fetches, and serves the readers whose fetch has ended. Returns when to go on. */
uint64_t readers_step(struct client_partition *partition);
