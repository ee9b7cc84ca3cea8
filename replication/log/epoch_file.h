/* The epoch cache as text, in Kafka's format: the version, the count, then "epoch offset" lines.
 *
 * The text has no checksum, and one flipped bit can turn it into another valid cache. So it is
 * never believed: recovery derives the cache from checksummed sources and compares. No I/O. */
#pragma once

#include "replication/wire/epoch_cache.h"

enum { EPOCH_FILE_BYTES_MAX = 64 * MIB };

void epoch_file_encode(const struct epoch_cache *cache, struct buffer *text);

/* Fills in an empty cache. Returns 0, or -EBADMSG, which leaves it empty. */
int epoch_file_decode(struct slice text, struct epoch_cache *cache);
