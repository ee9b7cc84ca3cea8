/* Cuts a log back, for log_truncate() and for recovery.
 *
 * The checkpoint and the bookmark are lowered first, then the entries go, and last the bytes. So a
 * crash after any step leaves a log that recovery accepts without making it suspect. */
#pragma once

#include "replication/base/base.h"

struct log;

/* Cuts the disk back to the summary's LEO, for the files in its `changed` list. `old_hw` is the HW
 * in the bookmark. If HW exceeds LEO, it falls too. With `save`, the bytes go to lost+found. */
int truncate_disk(struct log *log, uint64_t old_hw, bool save);
