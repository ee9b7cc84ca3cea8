/* Writes a spool's segments, and has a worker sync, rename and delete them. */
#pragma once

#include "replication/client/spool/spool_state.h"

/* Appends a record, whose lines are `start` and then its own. A failure changes nothing. */
int spool_files_append(struct spool *spool, const struct spool_record *record, struct slice start);

/* Sees to it that what has been written is synced, and what has been delivered deleted. */
void spool_files_review(struct spool *spool);

/* Begins a job now, unless one is under way. Then it is reviewed when that ends. */
void spool_files_start_job(struct spool *spool);

/* Hastens the end of the segments that begin before `place`. Returns whether they are gone. */
bool spool_files_delete_before(struct spool *spool, uint64_t place);

/* The open segment takes no more. */
void spool_files_seal(struct spool *spool);

/* Any job goes on without the spool. */
void spool_files_close(struct spool *spool);
