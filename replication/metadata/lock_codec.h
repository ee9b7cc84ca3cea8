/* The locks as bytes, for snapshot.c and view.c. */
#pragma once

#include "replication/metadata/lock_table.h"

/* The nodes and the sessions must have been decoded already. */
void lock_codec_encode_all(struct codec *codec, const struct metadata *metadata);
void lock_codec_decode_all(struct codec *codec, struct metadata *metadata);

/* One lock as a session may see it. That is its own claim, and whether others hold it, wait for it
 * or do both, but not who they are. `lock` is NULL if nobody holds it. */
void lock_codec_encode_seen(struct codec *codec, uint64_t subject, const struct meta_lock *lock,
                            struct lock_holder session);

/* Replaces that lock, and returns its subject. */
uint64_t lock_codec_decode_seen(struct codec *codec, struct metadata *metadata);
