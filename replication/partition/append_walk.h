/* Finds which files have grown, by walking the journal up to HW. A client does that for inotify if
 * its node has a replica, and otherwise the leader does it for the client. */
#pragma once

#include <uthash.h>

#include "replication/partition/partition.h"

struct append_walk {
    struct log_walk place;
    bool prefetched; /* A worker was sent for the next entry. */
};

/* A set of them is hashed by id, and ordered oldest first. */
struct grown_file {
    uint64_t id;
    UT_hash_handle hh;
};

void grown_files_add(struct grown_file **files, uint64_t id);

void grown_files_drop(struct grown_file **files, struct grown_file *file);

/* Moves towards HW, adding the files whose growth is news to node `hearer`, but no more than one
 * message can list. Returns whether it stopped only for that, or to keep the turn short. */
bool append_walk_advance(struct partition *partition, struct append_walk *walk, node_id hearer,
                         struct grown_file **files);
