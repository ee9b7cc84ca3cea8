/* SHA-256, by which `isrfs verify` compares replicas. Unlike a checksum, it cannot be made to fit
 * bytes that were changed on purpose. */
#pragma once

#include "replication/base/base.h"

enum { SHA256_BYTES = 32 };

struct sha256;

struct sha256 *sha256_begin(void);
void sha256_add(struct sha256 *sha256, struct slice bytes);

/* Also frees it. */
void sha256_end(struct sha256 *sha256, uint8_t digest[static SHA256_BYTES]);
