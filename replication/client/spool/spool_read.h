/* Reads a spool's segments for its sender: on the loop if the bytes are in memory, and else on a
 * worker. Bytes that are missing, or have been unreadable for a minute, come as zeros, which the
 * sender takes for damage. */
#pragma once

#include "replication/client/spool/spool_state.h"

/* Points `bytes` at the next `size` bytes from `spool->loaded`, which are all in `segment`; or at
 * as many as a worker was asked for. They are good until the next call on any spool. Returns 0,
 * -EINPROGRESS if it will call `done` when a worker has them, or what the disk said. */
int spool_read(struct spool *spool, const struct spool_segment *segment, size_t size,
               void (*done)(struct spool *spool), struct slice *bytes);

/* Any worker goes on without the spool. */
void spool_read_close(struct spool *spool);
