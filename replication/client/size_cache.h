/* Remembers what leaders have said of files' sizes beyond this node's own HW, so that no file is
 * ever seen to shrink. Reads and streams ask it, and it follows what happens to the local replica.
 */
#pragma once

#include "replication/wire/message.h"

struct client_partition;
struct client;

struct size_cache {
    struct seen_file *files;
    uint64_t unknown_until; /* It may have shown up to here, and of which files is not known. */
    uint64_t shown_hw; /* The HW behind those of `files` that could not be stored. */
};

struct known_size {
    uint64_t held; /* Committed bytes in this node's own log. */
    uint64_t size; /* The most that it has heard of: at least `held`. */
    int64_t time_ms;
    bool fresh; /* No commit can be missing from `held`. */
    bool size_unknown; /* It may once have shown more than `size`, or has no way to know. */
};

struct known_size size_cache_lookup(const struct client_partition *partition, uint64_t file);
void size_cache_on_answer(struct client_partition *partition, uint64_t file,
                          const struct reply_message *answer);

/* Takes up the sizes that the last run showed. */
void size_cache_recall(struct client *client);

/* The log has been opened, and may hold less than it has shown. */
void size_cache_on_open(struct client_partition *partition);

/* The log is about to be opened again, and may come back with less than its present HW. */
void size_cache_on_reopening(struct client_partition *partition);

/* The log is being closed, and may have shown more than a leader last said. */
void size_cache_on_close(struct client_partition *partition);

/* Nothing is known of what was shown, so nothing short of the leader's word may be. */
void size_cache_lose(struct client_partition *partition);

/* A leader was elected that may lack committed records, so what earlier ones said is void. */
void size_cache_on_recovery(struct client_partition *partition);

void size_cache_forget_file(struct client_partition *partition, uint64_t file);
void size_cache_forget_all(struct client_partition *partition);
void size_cache_step(struct client_partition *partition);
