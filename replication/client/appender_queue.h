/* An appender's two lists: its batches, and the calls that wait for them. Only the appender's own
 * files and saved_writes.c use it. */
#pragma once

#include "replication/client/appender.h"

enum appender_wait_kind {
    WAIT_WRITE, /* A write, for its own batch. */
    WAIT_FLUSH, /* The writer's flush, for all batches so far. */
    WAIT_COMMIT, /* appender_commit(), for the same. */
    WAIT_ROOM, /* A write that is not queued yet. It is only on `blocked`. */
};

/* A call that has not ended yet. */
struct appender_wait {
    struct appender_wait *prev, *next; /* Among its appender's. */
    struct appender_wait *timed_prev, *timed_next; /* Among the producer's. */
    struct appender *appender;
    struct call *call;
    enum appender_wait_kind kind;
    uint64_t ticket; /* It ends when no batch up to this one is left. */
    uint64_t deadline_ms;
    struct write_outline outline; /* For WAIT_WRITE. */
    struct buffer bytes; /* For WAIT_ROOM. */
    struct charge charge; /* For those bytes. */
};

/* Whether it waits for a leader however long that takes. */
bool batch_stays_queued(const struct producer_batch *batch);

bool batch_ends_mid_line(const struct producer_batch *batch);
struct producer_batch *appender_newest_batch(const struct appender *appender);

/* Whether any batch that could be withdrawn may be in a log. */
bool appender_may_be_stored(const struct appender *appender);

void appender_remove_batch(struct producer_batch *batch);
bool appender_wait_over(const struct appender *appender, const struct appender_wait *wait);

/* Takes a wait off `list` and off the producer's, frees it, and returns its call. */
struct call *appender_take_wait(struct producer *producer, struct appender_wait **list,
                                struct appender_wait *wait);

/* Ends a call, once the ledger has all that it did. */
void appender_succeed(struct appender *appender, struct call *call);

/* Frees it once it has neither a reference nor a batch. */
void appender_unreference(struct appender *appender);

/* Removes an acknowledged batch, and ends the calls that waited for it. */
void appender_on_delivery(struct producer_batch *batch, struct log_point point, bool earlier_lost);
