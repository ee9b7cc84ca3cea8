/* The write-ahead ring: one file for all of a node's logs, so that one sync serves all that wait.
 * ring_user.c adds a log's records. ring_replay.c reads them after a crash.
 *
 * Records gather in memory. At the end of a turn in which anybody has asked, one job writes and
 * syncs them all; what comes meanwhile gathers for the next. A log's records *pin* their pages
 * until a flush of the log's own files has made them needless. The ring may refuse a batch at any
 * time, and the log then flushes its files instead. */
#pragma once

#include "replication/base/workers.h"
#include "replication/log/ring_file.h"
#include "replication/log/ring_record.h"

struct ring;

/* One log's share of the ring. It outlives the log for as long as a start could replay it. */
struct ring_share;

struct ring_observer {
    void *context;

    /* A write with records of this log has ended. If it failed, it is tried again later. */
    void (*on_written)(void *context, int rc);

    /* The ring is half full. The log is to flush its files. */
    void (*on_crowded)(void *context);
};

/* Takes over the file, whose last write is an empty one at page `tail`. */
struct ring *ring_new(const struct ring_file *file, struct workers *workers, uint64_t tail);

/* After every share is detached. A write under way still ends. */
void ring_free(struct ring *ring);

const struct ring_file *ring_file(const struct ring *ring);

/* Ends a turn of the loop. */
void ring_step(struct ring *ring);

/* Whether a log that is not attached has records that its files may lack. */
bool ring_pinned(const struct ring *ring, struct ring_key key);

/* A log has been deleted, so nothing of it is needed. */
void ring_forget(struct ring *ring, struct ring_key key);

struct ring_share *ring_attach(struct ring *ring, struct ring_key key,
                               struct ring_observer observer);
void ring_detach(struct ring_share *share);

/* Returns false if the ring is full or failing. */
bool ring_add_batch(struct ring_share *share, const struct ring_batch *batch);

/* Returns false, likewise, but only if no earlier record of the log could be replayed. Otherwise
 * the end waits for room. No batch may follow until it is durable. It asks for a sync. */
bool ring_add_end(struct ring_share *share, struct ring_end end);

/* Whether a start could replay any record of the log. */
bool ring_holds(const struct ring_share *share);

/* Asks for all that the log has added to be synced. */
void ring_sync(struct ring_share *share);

/* The end offset of the log's last durable record. */
uint64_t ring_synced_offset(const struct ring_share *share);
bool ring_awaits_end(const struct ring_share *share);

/* A flush of the log's files begins; and it has succeeded, which unpins what came before it. */
void ring_begin_release(struct ring_share *share);
void ring_end_release(struct ring_share *share);
