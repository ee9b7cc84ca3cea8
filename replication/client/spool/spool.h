/* The spool: where acks=local keeps lines until they are committed. Each partition has its own, so
 * none holds up another. Appenders write to it, and it feeds the partition's producer.
 *
 * A write is in a file when it returns, and on the disk within a second unless it has been
 * committed by then. Nothing records what has been sent. After a restart, whatever is still in the
 * files is sent again under its old producer id, and the leader drops the bytes that it has. */
#pragma once

#include "replication/base/call.h"
#include "replication/base/memory.h"
#include "replication/wire/producer_id.h"

struct client;

/* All of a mount's. */
struct spools {
    struct spool *by_partition;
    char *directory;
    uint64_t last_serial;
    uint64_t forgotten_sequence; /* The highest of any stream that has been freed. */
    uint64_t bytes; /* Of the records that are not delivered yet. */
    uint32_t descriptor_count;
    uint32_t job_count;
    bool stopped;
    bool shut_out; /* Nothing will ever be delivered. */
    struct buffer scratch; /* For one write or one read. */
};

struct spool_write {
    uint32_t partition;
    uint64_t chain;
    uint32_t user;
    bool one_record;
    struct slice start, rest; /* Its lines are the one and then the other. */
};

/* Finds what earlier processes have left. The partitions must exist. */
int spools_load(struct client *client, struct problem *problem);

/* It counts only once the ledger is committed. A failure, such as -ENOSPC, changes nothing. */
int spool_append(struct client *client, const struct spool_write *write, struct problem *problem);

/* Whether any lines of that chain may be waiting. */
bool spool_holds(const struct client *client, uint32_t partition, uint64_t chain);

/* Whether no line of that chain can still come from the spool. Even one that was delivered is sent
 * again by a successor, and appended if an unclean election has lost it. So its segment must be
 * gone too, which this call sets about. */
bool spool_may_be_bypassed(struct client *client, uint32_t partition, uint64_t chain);

enum spool_timeout {
    SPOOL_BRIEFLY, /* For a second at most, and not at all without a leader. It never fails. */
    SPOOL_TIMED, /* For delivery.timeout.ms, and not at all in an outage that has outlasted that. */
    SPOOL_FOR_GOOD,
};

/* Ends when the chain's lines up to now are committed and flushed. It fails if they go to
 * lost+found. */
void spool_await(struct client *client, uint32_t partition, uint64_t chain,
                 enum spool_timeout timeout, struct call *call);

/* The error of a sync, if some of the chain's lines were not delivered. */
int spool_explain_loss(const struct client *client, uint64_t chain, struct problem *problem);

/* The partition's leader has changed, or the link to it; or the partition is gone. */
void spool_wake(struct client *client, uint32_t partition);

/* How long the oldest line has waited. */
uint64_t spools_age_ms(const struct client *client);

/* Whether any lines wait for a leader that can be reached. */
bool spools_delivering(const struct client *client);

/* For a client or node that was removed: all lines go to lost+found, and writes fail. */
void spools_shut_out(struct client *client);

/* Whether all lines have left the spool, and no job is under way. */
bool spools_emptied(const struct client *client);

/* Sends no more, fails the calls, and syncs what is left. That is done when `job_count` is 0. */
void spools_stop(struct client *client);

/* Once they have stopped: the producers under which this process has spooled lines, unless a later
 * one might still find some of those. It waits for the disk. */
void spools_each_ended_producer(const struct client *client,
                                void (*visit)(void *context, uint32_t partition, producer_id id),
                                void *context);

/* As the node closes: first the one, and the other once the producers are closed. Neither writes.
 */
void spools_end_calls(struct client *client);
void spools_close(struct client *client);
