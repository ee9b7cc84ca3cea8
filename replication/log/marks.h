/* The suspect and strict marks, which log.h describes. Each is an empty file, so there is nothing
 * in it to damage. log.c and recovery.c call these. */
#pragma once

#include "replication/log/dir.h"

struct log;

void marks_open(struct log *log);
void marks_close(struct log *log);

/* Takes up the marks that are on the disk. */
void marks_load(struct log *log, const struct listing *listing);

/* Whether the strict mark waits for a flush of the files. Batches then do too, so that a replica
 * has its mark by the time that it reports them. */
bool marks_changing(const struct log *log);

/* A flush of the files has succeeded, which may complete a log_set_strict(). */
void marks_on_flush(struct log *log);
