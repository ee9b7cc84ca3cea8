/* What one descriptor appends. It cuts writes into batches of whole lines, keeps an unfinished
 * line back, and ends each call when the partition's `acks` says so. */
#pragma once

#include "replication/partition/call.h"
#include "replication/partition/producer.h"

struct appender {
    struct partition *partition;
    uint64_t lineage; /* It writes to whichever file of this is live. */
    struct buffer kept; /* An unfinished line, shorter than PIECE_BYTES_MAX. */
    bool mid_line; /* What was last queued ends without a newline. */
    uint64_t fencing_token; /* The node's, if the last write was made under a lock; or 0. */

    struct parcel *parcels; /* Linked through `earlier` and `later`. */
    uint64_t last_ticket;
    uint64_t synced_ticket; /* The last one when it was last synced. */
    bool syncs_each; /* That sync was for a single parcel. */
    struct appender_wait *waits; /* In order of ticket. */
    uint32_t references; /* Its owner's, and one for each function that is ending its calls. */

    struct log_point point; /* Its acknowledged batches end here, or before. */
    uint64_t point_ticket; /* The newest of them. */
    bool lost; /* Some of those are no longer in the leader's log. */
    int failure; /* The negative errno with which it fails until it is closed, or 0. */
};

struct appender *appender_open(struct partition *partition, uint64_t lineage);

/* Sends a kept-back piece. The appender goes when its last parcel has. */
void appender_close(struct appender *appender);

/* Says whether the next writes are made under a lock. If so, they land only while the node still
 * has its locks. What is left from under a lock that was lost is dropped, and its EIO ends. */
void appender_set_locked(struct appender *appender, bool locked);

void appender_write(struct appender *appender, struct slice bytes, struct call *call);

/* Sends a kept-back piece, and ends when everything written so far is acknowledged. */
void appender_flush(struct appender *appender, struct call *call);

/* The same, but a kept-back piece stays. */
void appender_drain(struct appender *appender, struct call *call);

/* A descriptor that syncs after each write has its next one flushed while it is being replicated.
 * A wrong guess costs one flush. */
void appender_note_sync(struct appender *appender);

/* For the producer. */

/* Frees the parcel. */
void appender_on_delivery(struct parcel *parcel, struct log_point point, bool earlier_lost);

/* Withdraws all of its parcels, since a later one must not land without an earlier. */
void appender_fail(struct appender *appender, const struct problem *problem);

bool appender_may_be_stored(const struct appender *appender);
int appender_explain_removal(struct problem *problem);
int appender_explain_lost_lock(struct problem *problem);
