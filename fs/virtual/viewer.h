/* The user for whom a virtual file is rendered. Anyone can read .cluster, so its views ask here
 * before they show a name from inside a partition. virtual.c makes one. */
#pragma once

#include "replication/client/streams/credentials.h"

struct viewer {
    struct credentials credentials;
    bool administrator; /* Root or the mounting user. */
};

/* Whether the names of files and cursors in a partition may be shown. `partition` is NULL for one
 * that no longer exists, whose mode is not known. */
bool viewer_may_enter(const struct viewer *viewer, const struct meta_partition *partition);
