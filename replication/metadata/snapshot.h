/* The whole metadata as bytes, for Raft to store and send in place of old commands. */
#pragma once

#include "replication/base/codec.h"
#include "replication/metadata/metadata.h"

void snapshot_encode(const struct metadata *metadata, struct buffer *output);

/* Only what a client may see. It is decoded as any other, and has no locks and no sessions. */
void snapshot_encode_seen(const struct metadata *metadata, const struct meta_client *viewer,
                          struct buffer *output);

/* The nodes' states, and the settings and leadership of the client's partitions: of all, or unless
 * that is NULL of `only`. They are decoded into metadata that has the same nodes and partitions. */
void snapshot_encode_leaders(struct codec *codec, const struct metadata *metadata,
                             const struct meta_client *viewer, const struct meta_partition *only);
void snapshot_decode_leaders(struct codec *codec, struct metadata *metadata);

/* Returns 0, -EPROTONOSUPPORT (another format version) or -EPROTO. The caller frees `*out`. */
int snapshot_decode(struct slice input, struct metadata **out);
