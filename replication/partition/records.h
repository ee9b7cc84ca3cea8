/* Finds the records in a run of bytes, for leaders and producers. A record is a line: it ends with
 * a newline, but the last one may lack it. */
#pragma once

#include "replication/base/base.h"

/* Takes at most BATCH_BYTES_MAX bytes. An unfinished last line counts as a record. */
uint32_t records_count(struct slice bytes);

/* How many of the bytes are whole lines. */
size_t records_whole_size(struct slice bytes);
