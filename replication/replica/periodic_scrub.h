/* Scrubs all of this node's replicas once in scrub.ms, in order of id. node/node.c steps it.
 *
 * A pass is spread over the first half of its period, which leaves the rest for time that the node
 * is down. Its place is kept by scrub_file.c, so a restart goes on from there. */
#pragma once

#include "replication/replica/scrub.h"

struct replica_manager;

/* What is stored. Any values are safe, and without them a pass begins. */
struct scrub_bookmark {
    int64_t began_ms; /* The cluster's time when the latest pass began. */
    int64_t finished_ms; /* When one last finished, or 0. */
    uint32_t
        partition; /* The pass has yet to check this id and all above. 0 once it has finished. */
    uint64_t file, position; /* In that partition, as in struct verification. */
    uint64_t checked_bytes; /* Likewise, counted as log_disk_bytes() does. */
};

enum { UNMENDED_PLACES_MAX = 16 };

/* As in the bookmark. Of each file only the latest is kept. */
struct unmended_place {
    uint32_t partition;
    uint64_t file, position;
};

/* The owner sets the period, and zeroes the rest. */
struct periodic_scrub {
    uint64_t period_ms; /* 0 for no scrub. */
    bool loaded;
    int fd; /* Of the file, once `loaded`; negative if it could not be opened. */
    struct scrub_bookmark bookmark;
    struct unmended_place places[UNMENDED_PLACES_MAX]; /* Oldest first. */
    uint32_t place_count;
    uint32_t unchecked_count; /* So many of the first are from before this start. */

    bool walking; /* `scrub` is under way. */
    struct scrub scrub;
    uint64_t due_ms; /* Otherwise, when there is next something to do. */

    uint64_t
        left_bytes; /* Of this pass. Writers add to it, so it is counted afresh now and then. */
    uint64_t counted_ms;
    uint64_t stored_bytes, stored_ms; /* What the node had stored, and when that last rose. */

    /* Since the node started. */
    uint64_t total_bytes, mended_count, unmended_count;
};

uint64_t periodic_scrub_step(struct replica_manager *manager);

/* Since the latest pass began. */
uint64_t periodic_scrub_age_ms(const struct replica_manager *manager);

void periodic_scrub_close(struct replica_manager *manager);
