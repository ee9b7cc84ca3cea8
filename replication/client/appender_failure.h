/* What becomes of an appender's batches and calls when a write fails. appender.c calls it, and so
 * does a client that stops. There are three ways:
 *
 *     withdrawn    No batch can be in a log. They are removed, and the writer may try again.
 *     timed out    A batch may be in a log. They stay queued, and the calls get ETIMEDOUT.
 *     for good     The file, the lock or the mount is gone. What write() took goes to lost+found.
 *
 * Batches that acks=close has accepted are removed only in the last way. */
#pragma once

#include "replication/client/appender.h"

struct client_partition;

#define LOST_LOCK_REASON "the writer lost its lock"
#define UNKNOWN_OUTCOME_REASON "their outcome was still unknown after 7 days"

/* Withdraws all batches that have a deadline, since a later one must not land without an earlier,
 * and fails the calls. The appender works again afterwards. */
void appender_withdraw(struct appender *appender, const struct problem *problem);

/* Fails a call, and lets the batches go on without it. */
void appender_time_out(struct producer *producer, struct appender_wait *wait);

/* Fails the calls, and keeps all batches queued. A writer who tries again can then wait for them,
 * and doubles nothing. */
void appender_time_out_all(struct appender *appender, const struct problem *problem);

/* Its batches are refused for good. Fails the calls, and saves in lost+found what write() took. */
void appender_fail(struct appender *appender, const struct problem *problem);

/* Closes the producer, and does the same to each appender that has a batch or a partial line. */
void appenders_fail(struct client_partition *partition, const struct problem *problem);

/* No leader can tell any more whether its oldest batch is in the log. Fails the calls, and saves
 * that batch in lost+found. */
void appender_give_up(struct producer_batch *batch);

/* A repeat never gets an error which says that nothing was appended, since its first try stays
 * queued. It gets ETIMEDOUT instead. */
void appender_fail_write(struct appender *appender, bool repeated, const struct problem *problem,
                         struct call *call);

/* EROFS and ENOSPC say that nothing was appended. So a flush whose earlier lines are still on their
 * way gets ETIMEDOUT instead. */
void appender_fail_flush(struct appender *appender, const struct problem *problem,
                         struct call *call);

/* Saves the partial line in lost+found. The rest of that line follows it there as it is written,
 * unless the writer has ended the line with a flush. */
void appender_drop_line(struct appender *appender, const char *reason);

/* The errno for a failure that a later call reports. That call was not interrupted, so EINTR
 * becomes EROFS, which also says that nothing was appended. */
int appender_deferred_code(int code);

/* Adds to the node's errors, under the name of the live file. */
void appender_report(const struct appender *appender, const struct problem *problem);

int appender_explain_removal(struct problem *problem);
int appender_explain_lost_lock(struct problem *problem);
