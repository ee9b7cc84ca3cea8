/* Where an appender's bytes go: into a batch in the producer's queue, or into the spool. Writes in
 * appender.c and flushes in appender_flush.c both end here. */
#pragma once

#include "replication/client/appender.h"

/* Whether write() waits for its batch, under the partition's `acks`. */
bool appender_writes_wait(const struct appender *appender);

/* A lock must be able to fence what was written under it, which it cannot after a reboot. */
bool appender_writes_spool(const struct appender *appender);

/* A write that bypasses the spool must not overtake the file's lines in it. */
bool appender_waits_for_spool(const struct appender *appender);

/* A write that waits for its batch limits the partition's queue by itself. That is not so under
 * acks=close, or once writes have timed out and left their batches behind. */
bool appender_has_room(const struct appender *appender);

/* Spools the partial line, followed by `bytes`. */
int appender_spool(struct appender *appender, struct slice bytes, bool one_record,
                   struct problem *problem);

/* Queues the partial line, followed by `bytes`. */
void appender_enqueue(struct appender *appender, struct slice bytes, bool one_record);

/* Fails if nothing more will ever be appended. */
int appender_check_usable(const struct appender *appender, struct problem *problem);

/* What seemed to begin a repeat was a write of its own. It has succeeded, so it is accepted. */
void appender_send_held(struct appender *appender);

/* Returns `unreported`, and leaves it set. */
int appender_explain_unreported(const struct appender *appender, struct problem *problem);
