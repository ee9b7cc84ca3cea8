/* Records are lines: each ends with a newline, but for a last piece that has none. */
#pragma once

#include "replication/base/base.h"

/* For at most BATCH_BYTES_MAX. */
uint32_t records_count(struct slice bytes);

/* How many of the bytes are whole lines. */
size_t records_whole_size(struct slice bytes);
