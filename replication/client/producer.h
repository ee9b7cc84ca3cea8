/* A mount's queue of batches for one partition. Appenders and the spool fill it, and the node steps
 * it. It numbers the batches, sends them to whoever leads, and sends them again after a failover.
 *
 * A batch is in one of three states. A timed one fails at its deadline. An accepted one
 * (acks=close) and a timed-out one (it may be in a log already) stay until a leader answers.
 *
 * Slowness is no outage, so deadlines are put off while the queue moves: see producer_due_ms(). */
#pragma once

#include "replication/base/backoff.h"
#include "replication/base/budget.h"
#include "replication/base/multimap.h"
#include "replication/client/ledger_kinds.h"
#include "replication/runtime/wait.h"
#include "replication/wire/message.h"

struct appender;
struct appender_wait;
struct partition;
struct producer;
struct producer_batch;
struct spool_batch;
struct unsent;

/* How a producer tells the appenders and the spool what becomes of their batches. Those that take a
 * batch act on all of that batch's appender, and may end calls. The spool's batches are accepted
 * from the start, so it needs nothing about timeouts. */
struct producer_callbacks {
    /* Fills in what depends on the owner's other batches: the floor, and the point. */
    void (*describe)(const struct producer_batch *batch, struct produce_message *message);

    /* Whether any batch that could be withdrawn may be in a log. */
    bool (*may_be_stored)(const struct producer_batch *batch);

    /* It must remove the batch. */
    void (*on_delivery)(struct producer_batch *batch, struct log_point point, bool earlier_lost);

    /* Returns true if that is final, and it has removed the batch. Otherwise it is sent again. */
    bool (*on_refusal)(struct producer_batch *batch, enum error_code error);

    /* An outage has outlasted the batch. It must remove it, or call producer_time_out(). */
    void (*on_timeout)(struct producer_batch *batch, const struct problem *problem);

    /* It must remove the batch. */
    void (*on_close)(struct producer_batch *batch, const struct problem *problem);

    /* Queues the blocked writes for which there is room, and fails the calls whose time is up.
     * Returns when the next one's will be. */
    uint64_t (*step_calls)(struct producer *producer);
};

/* What the producers of one mount share. */
struct producer_shared {
    producer_id id;
    const struct producer_callbacks *callbacks;
    struct ledger *ledger;
    uint64_t last_serial; /* Serials number the batches, and whatever else the ledger holds. */

    /* In bytes. The kernel has handed over a write before it can be made to wait, so a write that
     * waits for room in `queued` takes room in `written`, and fails if there is none. */
    struct budget written; /* Both of the next two, and the writes that wait for room. */
    struct budget queued; /* The batches of all producers. */
    struct budget kept; /* The partial lines of all appenders. */

    /* Keeps in lost+found what write() took and that will not be sent. */
    void (*save)(struct partition *partition, const struct unsent *unsent);
};

/* A batch on its way. */
struct producer_batch {
    struct producer_batch *prev, *next; /* In the producer's queue. */
    struct producer_batch *earlier, *later; /* Among its appender's. */
    struct producer_batch *timed_prev, *timed_next; /* Among the producer's `timed`. */
    const struct producer_callbacks *callbacks;
    struct appender *appender; /* Either this or the next is NULL. */
    struct spool_batch *spooled;
    uint32_t user; /* Who began it, and whose budgets it counts in. */
    uint64_t chain; /* The id of a rotation chain: it goes to that chain's live file. */
    uint64_t ticket; /* Counts the appender's batches. */
    uint64_t serial;
    uint64_t appender_serial;
    producer_id id; /* The mount's when it was queued, unless it is from the spool. */
    uint64_t run; /* It is sent only once all batches of earlier runs have left the queue. */
    uint64_t fencing_token; /* The node's, if it was written under a lock; or 0. */
    struct buffer bytes;
    bool one_record;
    bool await_commit;
    bool flush_now;
    bool accepted; /* No write waits for it, so it is never withdrawn. */
    bool timed_out; /* Not accepted, but its call gave ETIMEDOUT, so it is not withdrawn either. */
    size_t kept_size; /* So many of its first bytes had been kept back from earlier writes. */

    uint64_t sequence; /* 0 until it is first sent; more lines may be added until then. */
    uint64_t linger_ms; /* It waits for them until this time. */
    uint64_t deadline_ms;
    int64_t queued_ns; /* On the wall clock, which alone is fine enough to time a commit. */
    bool in_flight; /* Its last send may still be answered. */
    bool over_quota; /* Its last send was refused for quota.bytes. */
    int64_t sent_ms; /* The cluster's time at its first send that may have put it in a log. */
    uint32_t unanswered_sends; /* Earlier ones. Any of them may have put it in a log. */

    struct producer *producer;
    struct ledger_change change;
};

/* Waits until a batch has left the queue, and all before it. */
struct delivery_wait {
    struct wait wait; /* Without over(). */
    struct multimap_entry entry; /* In `delivery_waits`, until the wait is finished. */
};

struct producer {
    struct partition *partition;
    struct producer_shared *shared;

    struct producer_batch *queue; /* In order of sequence, then of arrival. */
    struct producer_batch *unsent; /* All before this one are in flight. NULL if all are. */
    struct producer_batch *timed; /* Those neither accepted nor timed out, in order of arrival. */
    struct multimap delivery_waits; /* By the serial of the last batch that each waits for. */
    size_t accepted_count;
    size_t timed_out_count;
    uint64_t delivered_ms; /* When a batch was last acknowledged, or the queue last empty. */
    uint64_t moved_ms; /* When the first batch was last acknowledged, or shown to be on its way. */
    uint64_t probed_ms;
    uint64_t outage_cleared_ms; /* When an outage last seemed to have ended. */
    uint64_t last_sequence;
    uint64_t doubtful_sequence; /* The latest that was given up and may yet be appended; or 0. */
    struct log_point uncommitted; /* Covers all that was acknowledged without waiting for HW. */
    size_t queued_bytes;
    bool hurry; /* Someone waits for a batch that lingers. */
    struct backoff backoff;
    bool refused_full; /* The leader's last refusal was for lack of space. */
    bool refused_quota; /* The `over_quota` of its batches still holds. */
    bool refused_rotating; /* Its last refusal of the first in the queue was for a rotation. */

    /* A write has timed out, so others fail at once, until a probe gets through or
     * producer_clear_outage() is called. */
    bool outage;
    bool probing; /* An empty PRODUCE is under way, to see whether the leader can commit. */

    /* The calls of all its appenders, each list in order of arrival. */
    struct appender_wait *waits; /* For batches. */
    struct appender_wait *blocked; /* Writes that wait for room in the queue. */

    int closed; /* The negative errno of every further write, or 0. */
    struct ledger_change change;
};

void producer_shared_init(struct producer_shared *shared, producer_id id, struct ledger *ledger,
                          const struct producer_callbacks *callbacks);
void producer_shared_free(struct producer_shared *shared);

/* Takes over an empty batch. It gets a serial and the mount's id, unless it has its own. */
void producer_enqueue(struct producer *producer, struct producer_batch *batch);

/* Neither rotation nor the quota splits a batch, so writes are gathered only up to this size. */
size_t producer_batch_bytes_max(const struct producer *producer);

/* Adds bytes to a batch that has not been sent. */
void producer_fill(struct producer *producer, struct producer_batch *batch, struct slice bytes);

/* From now on the batch waits for a leader however long that takes. */
void producer_accept(struct producer *producer, struct producer_batch *batch);

/* The same, but its writer has been promised nothing, so a stopping node gives it up. */
void producer_time_out(struct producer *producer, struct producer_batch *batch);

/* Frees a batch, sent or not. */
void producer_remove(struct producer *producer, struct producer_batch *batch);

/* If so, even writers that do not wait for their batches must wait for room. */
bool producer_queue_full(const struct producer *producer);

/* If so, all of this user's writers must wait for room. */
bool producer_share_full(const struct producer *producer, uint32_t user);

/* Whether a batch that cannot be withdrawn waits for room under quota.bytes. All others wait behind
 * it, so calls fail at once, and only probes are sent. */
bool producer_over_quota(const struct producer *producer);

/* A file was removed, so a batch that was over the quota may fit. */
void producer_retry_quota(struct producer *producer);

/* When a call with this deadline fails: not within delivery.timeout.ms of a sign of progress. */
uint64_t producer_due_ms(const struct producer *producer, uint64_t deadline_ms);

/* The errno for a write of which nothing can be in any log. */
int producer_refusal_code(const struct producer *producer);

/* Says why the partition takes no writes, as far as this node can tell, and returns `code`. */
int producer_explain_outage(const struct producer *producer, int code, struct problem *problem);

/* Returns 0 if a new write may be queued; otherwise says why it fails at once. */
int producer_admit(const struct producer *producer, struct problem *problem);

void producer_on_reply(struct producer *producer, node_id from, const struct message *message);

/* The leader has changed, or the link to it has. */
void producer_lose_leader(struct producer *producer);

/* Something has changed that may have ended an outage. */
void producer_clear_outage(struct producer *producer);

/* For a node that has been stopping since `since_ms`: when the accepted batches will have made no
 * progress for delivery.timeout.ms. 0 if there are none, but for the spool's. */
uint64_t producer_stop_deadline_ms(const struct producer *producer, uint64_t since_ms);

/* Sends what can be sent, and fails what is overdue. Returns when to step again. */
uint64_t producer_step(struct producer *producer);

/* Fails every call, now and later. Accepted batches go to lost+found. */
void producer_close(struct producer *producer, const struct problem *problem);
