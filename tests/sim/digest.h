/* A hash of the whole metadata. It does not use the snapshot format, so it notices a field that
 * a snapshot leaves out. */
#pragma once

#include "replication/metadata/metadata.h"

uint32_t digest_metadata(const struct metadata *metadata);
