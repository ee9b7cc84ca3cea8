/* Rebuilds the metadata from a quorum's events, for tools that read a node's disk. */
#pragma once

#include "replication/metadata/metadata.h"
#include "replication/quorum/quorum.h"

/* Applies an entry, or replaces the metadata by a snapshot; other events change nothing. Returns 0,
 * -EPROTONOSUPPORT or -EPROTO. */
int metadata_replay_event(struct metadata **metadata, const struct quorum_event *event);
