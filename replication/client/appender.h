/* What one descriptor appends. It cuts writes into batches of whole lines, keeps an unfinished
 * line back, and ends each call when the partition's `acks` says so, or its time is up.
 * Under acks=local the lines go to the spool instead, unless they are written under a lock.
 * client/handles.c calls it for the writer, and the producer calls back about each batch. */
#pragma once

#include "replication/base/call.h"
#include "replication/client/partial_line.h"
#include "replication/client/producer.h"

/* The latest write, which the kernel asks for again if the node dies before it replies. */
struct last_write {
    uint64_t unique;
    bool judged; /* It has been taken or refused. */
    int rc; /* Its negative errno, once it has failed. */
    struct call stand_in; /* After a restart, this waits until the write is asked for again. */
};

struct appender {
    struct producer *producer;
    uint64_t serial;
    uint64_t handle_id; /* 0 once it is closed. */
    uint64_t chain; /* The id of a rotation chain: it writes to that chain's live file. */
    struct partial_line partial_line;
    uint64_t fencing_token; /* The node's, if the last write was made under a lock; or 0. */

    bool flushed; /* Since the last write. */
    bool spools; /* The last write that it took was for the spool, so its partial line is too. */

    /* Linked through `earlier` and `later`. Accepted ones come first, then timed-out ones. */
    struct producer_batch *batches;
    size_t queued_bytes; /* In them. */
    uint64_t last_ticket; /* Tickets number its batches from 1. */
    uint64_t failed_ticket; /* Of the last write that timed out. */
    uint64_t synced_ticket; /* What `last_ticket` was at the latest fsync. */
    bool syncs_each; /* That sync was for a single batch. */
    struct appender_wait *waits; /* In order of ticket. */

    /* One for its handle, one for each blocked write, and one while a function ends its calls. */
    uint32_t references;
    uint32_t blocked_count; /* Of its writes that wait for room. */

    struct log_point point; /* Its acknowledged batches end here, or before. */
    uint64_t point_ticket; /* The newest of them. */
    bool lost; /* Some of those are no longer in the leader's log, or the spool lost some. */
    int failure; /* The negative errno with which it fails until it is closed, or 0. */
    int unreported; /* One that its writer has not heard. The next write or sync gives it. */

    struct last_write last_write;
    struct ledger_change change;
};

/* `serial` is 0, unless it comes from the ledger. */
struct appender *appender_open(struct producer *producer, uint64_t chain, uint64_t serial);

/* Sends any partial line. The appender goes when its last batch has. */
void appender_close(struct appender *appender);

/* Says whether the next writes are made under a lock. If so, they are appended only while the node
 * still has its locks. What is left from under a lock that was lost is dropped, and its EIO
 * ends. */
void appender_set_locked(struct appender *appender, bool locked);

/* The caller refuses this write because the writer's lock is lost. It may be repeated later. */
void appender_note_lost_lock(struct appender *appender, uint32_t user, struct slice bytes);

void appender_write(struct appender *appender, uint64_t unique, uint32_t user, struct slice bytes,
                    struct call *call);

/* Whether it has taken or refused that write. If so, appender_write() only gives the outcome. */
bool appender_has_write(const struct appender *appender, uint64_t unique);

/* The last write was waiting for the batch with this ticket when the node died. */
void appender_resume_write(struct appender *appender, uint64_t ticket,
                           struct write_outline outline);

/* See handle_room_timeout_ms(). */
uint64_t appender_room_timeout_ms(const struct appender *appender, uint32_t user, size_t size);

/* Instead of appender_write(), for a write that the caller has no room for. */
void appender_refuse(struct appender *appender, uint64_t unique, uint32_t user, struct slice bytes,
                     const struct problem *problem, struct call *call);

/* Sends any partial line unless it is to be kept, and ends when all that is sent is acknowledged.
 */
void appender_flush(struct appender *appender, bool keep_line, struct call *call);

/* The same for someone other than its writer, who hears of a failure later. A partial line
 * stays if a write that goes on with it is waiting for room. */
void appender_commit(struct appender *appender, struct call *call);

/* A descriptor that syncs after each write has its next one flushed while it is being replicated.
 * A wrong guess costs one flush. */
void appender_note_sync(struct appender *appender);

extern const struct producer_callbacks appender_callbacks;
