/* The whole metadata as bytes, for Raft to store and send in place of old commands. */
#pragma once

#include "replication/metadata/metadata.h"

void snapshot_encode(const struct metadata *metadata, struct buffer *output);

/* Returns 0, -EPROTONOSUPPORT (another format version) or -EPROTO. The caller frees `*out`. */
int snapshot_decode(struct slice input, struct metadata **out);
