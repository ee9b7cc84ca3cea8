/* Keeps a file from ever seeming to shrink. Reads and streams ask it, and node/ tells it what
 * happens to the local replica.
 *
 * Say this node's log has 100 committed bytes of a file, and the leader answers 150. stat() shows
 * 150, so it must not show 100 if the leader then goes away. The cache keeps the 150, and
 * shown_sizes.h stores it for the next run. Bytes are still read only from below a known HW. */
#pragma once

#include "replication/wire/message.h"

struct client_partition;
struct client;

struct size_cache {
    struct cached_size *files; /* Hashed by file. */

    /* Records below this offset may have been shown, and it is not known of which files. Until the
     * log's HW gets here, a size is trusted only if it is fresh or a leader has given it. */
    uint64_t unknown_until;

    /* The leader's HW when a size could not be stored. The log stores this instead, and the next
     * run takes it as `unknown_until`. */
    uint64_t shown_hw;
};

struct size_info {
    uint64_t local_size; /* Committed bytes in this node's own log. */
    uint64_t size; /* The most that it has heard of: at least `local_size`. */
    int64_t time_ms;
    bool fresh; /* No commit can be missing from `local_size`. */
    bool size_unknown; /* It may once have shown more than `size`, or has no way to know. */
};

struct size_info size_cache_lookup(const struct client_partition *partition, uint64_t file);

/* As partition_in_sync(), unless this node may be out of the ISR without having heard of it: when a
 * move is to drop it, or its leader's messages wait for a command that has yet to come. */
bool size_cache_surely_in_sync(const struct client_partition *partition);

/* The leader has answered a STAT or a READ. */
void size_cache_on_answer(struct client_partition *partition, uint64_t file,
                          const struct reply_message *answer);

/* Loads the sizes that the last run showed. */
void size_cache_load(struct client *client);

/* The log has been opened, and may hold less than it has shown. */
void size_cache_on_open(struct client_partition *partition);

/* The log is about to be opened again, and may come back with less than its present HW. */
void size_cache_on_reopening(struct client_partition *partition);

/* The log is being closed, and may have shown more than a leader last said. */
void size_cache_on_close(struct client_partition *partition);

/* The record of what was shown is lost. Sizes are unknown until a leader gives them, or this
 * replica is in sync. */
void size_cache_invalidate(struct client_partition *partition);

/* A leader was elected that may lack committed records, so what earlier ones said is void. */
void size_cache_on_unclean_election(struct client_partition *partition);

void size_cache_forget_file(struct client_partition *partition, uint64_t file);
void size_cache_forget_all(struct client_partition *partition);
void size_cache_step(struct client_partition *partition);
