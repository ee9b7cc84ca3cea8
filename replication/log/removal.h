/* Removes users' files from a log, for log_remove_file() and for recovery. A tombstone is durable
 * before the bytes go, so that recovery can tell a removal from a loss. A log has one job at a
 * time, in which all waiting files share one sync. */
#pragma once

#include "replication/log/summary.h"

struct log;

void removal_open(struct log *log);

/* Also frees the space of kept files that have a tombstone. */
void removal_close(struct log *log);

/* Marks a file as removed, and queues it unless it is kept. */
void removal_add(struct log *log, struct log_summary_file *file, bool keep);

/* Gives the kept files their tombstones after all, unless a removal is pending. They stay readable,
 * but only until the log closes. */
void removal_record_kept(struct log *log);

/* Recovery has found a tombstone. If the file's bytes are still there, their deletion is queued. */
void removal_recover(struct log *log, uint64_t file, bool has_bytes);

/* Starts a job for what is queued, unless one is under way. */
void removal_start(struct log *log);

/* Whether any removal is queued or under way. */
bool removal_pending(const struct log *log);
