/* Empties a spool. It reads a window of records at a time, gathers each file's into batches, and
 * puts those in the producer's queue. What is refused for good, or damaged, goes to lost+found. */
#pragma once

#include "replication/client/spool/spool_state.h"

/* It looks at the spool after `delay_ms` at the latest. */
void spool_sender_wake(struct spool *spool, uint64_t delay_ms);

/* The time of the oldest record that is not delivered. There must be one. */
int64_t spool_sender_oldest_ms(const struct spool *spool);

/* The producer must have been closed. */
void spool_sender_close(struct spool *spool);
