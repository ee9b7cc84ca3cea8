/* The state of one partition on one node, and the operations on it that the leader and follower
 * roles share. partition.h drives the roles. */
#pragma once

#include "replication/base/call.h"
#include "replication/base/cluster_clock.h"
#include "replication/log/log.h"
#include "replication/metadata/command.h"
#include "replication/partition/follower.h"
#include "replication/partition/purgatory.h"
#include "replication/partition/stats.h"

struct partition;

/* The node, as its partitions see it. None of these functions calls back into a partition, except
 * that a MESSAGE_PRODUCE to this very node is delivered at once. */
struct partition_host {
    node_id self;
    uint32_t incarnation;
    struct clock *clock;
    struct cluster_clock cluster_clock;
    const struct metadata *metadata;

    bool registered; /* The metadata knows this incarnation: it may lead, fetch and produce. */
    bool leaving; /* Leaders take no more writes. */
    bool disk_full;
    bool disk_in_doubt; /* It may be full. Leaders take no writes until that is known. */
    uint32_t disk_allowance_ms; /* For a timeout that waits for a disk, on any node. */
    nodeset linked; /* Peers whose data lane is up, and this node. */
    uint64_t saturated_ms[NODES_MAX + 1]; /* When commits last had to queue long for each; or 0. */
    size_t held_bytes; /* By all followers, while they wait for a new epoch to be durable. */

    /* Running totals over all partitions. */
    uint64_t stored_bytes;
    uint64_t stored_inodes; /* At most this many were taken by appends. */
    struct node_stats stats;

    void (*send)(struct partition_host *host, node_id peer, struct message *message);

    /* Starts sending what is queued, without waiting for the end of this turn of the loop. */
    void (*send_now)(struct partition_host *host);

    /* Whether up to `size` bytes for a peer must wait. If so, the partition is woken in its turn.
     */
    bool (*congested)(struct partition *partition, node_id peer, enum traffic traffic, size_t size);

    /* A request of that peer has begun to wait here, or with negative `bytes` has ceased to. */
    void (*count_waiting)(struct partition_host *host, node_id peer, ssize_t bytes);

    /* Asks for a step before this turn of the loop ends. */
    void (*wake)(struct partition *partition);

    /* Whether a command would reach a controller now. */
    bool (*in_touch)(struct partition_host *host);

    /* Brings `disk_full` up to date. */
    void (*review_space)(struct partition_host *host);

    /* Retries until the command is applied or refused, or the call is interrupted. */
    void (*propose)(struct partition_host *host, const struct command *command, struct call *call);

    /* Tells the operator of a problem. `file` may be 0. */
    void (*report)(struct partition *partition, uint64_t file, const struct problem *problem);

    /* A read of the log met bytes that need repair. */
    void (*on_damage)(struct partition *partition, const struct damage *damage);

    /* A truncation has lowered HW, as only one after an unclean or recovery election can. */
    void (*on_committed_cut)(struct partition *partition);
};

struct partition {
    struct partition_host *host;
    uint32_t id;

    /* Copies of the metadata, as of the last partition_update(). */
    struct leadership leadership;
    struct partition_settings settings;
    bool importing; /* It is a mirror or an unfinished restore, and takes no other writes. */
    uint32_t min_isr;
    bool out_of_space;

    struct log *log; /* NULL without a replica, or while it cannot be opened. */
    bool serving; /* The log is fit to lead or follow. Implies `log`, and a registered host. */
    bool damaged; /* Some of it is still to be mended. */

    /* Only a serving replica has a role, and never both: a leader has no follower session. */
    struct leader *leader; /* NULL unless this node leads. */

    /* The last epoch that it led. An epoch is never resumed, because the log may have been
     * reopened and cut meanwhile, and an offset would then get two records in one epoch. */
    int32_t led_epoch;

    struct follower follower;
    struct purgatory purgatory;
    struct partition_stats stats;
};

static inline uint64_t partition_host_now(const struct partition_host *host)
{
    return host->clock->monotonic_ms(host->clock);
}

static inline int64_t partition_host_wall_ns(const struct partition_host *host)
{
    return host->clock->wall_ns(host->clock);
}

static inline uint64_t partition_now(const struct partition *partition)
{
    return partition_host_now(partition->host);
}

static inline int64_t partition_wall_ms(const struct partition *partition)
{
    return cluster_clock_ms(&partition->host->cluster_clock);
}

/* What partition_now() will be at a time of day, unless the clock is set. Now, if that is past. */
static inline uint64_t partition_deadline(const struct partition *partition, int64_t wall_ms)
{
    int64_t left_ms = wall_ms - partition_wall_ms(partition);
    return partition_now(partition) + (uint64_t)MAX(left_ms, 0);
}

static inline uint64_t partition_setting(const struct partition *partition, enum setting setting)
{
    return partition->settings.value[setting];
}

/* In place of a peer, where all that they have asked for is to be forgotten. */
enum { EVERY_PEER = 0 };

/* Whether this node's replica is known to hold every committed record. */
bool partition_in_sync(const struct partition *partition);

/* When commits last had to queue long for a member of the ISR; or 0. */
uint64_t partition_saturated_ms(const struct partition *partition);

/* Sends a message, having filled in the partition's id. */
void partition_send(struct partition *partition, node_id peer, struct message *message);

/* This replica's position, as it may be reported. While the log is marked strict, or may be,
 * only flushed records count: the mark promises that a reboot loses nothing that was reported. */
struct position partition_position(const struct partition *partition);

/* Names this replica's first `end` records. */
struct log_point partition_point(const struct partition *partition, uint64_t end);

/* Whether this log has the very records that `point` names. */
bool partition_holds(const struct partition *partition, struct log_point point);

/* Starts a flush if the log is not flushed up to `offset` and none is under way. */
void partition_flush_to(struct partition *partition, uint64_t offset);

/* Appends, and tells the host what that took of the disk. */
int partition_store(struct partition *partition, const struct batch *batch, const uint8_t *payload);

/* Answers a fetch, a write or a request with an error code alone, having done nothing. */
void partition_refuse(struct partition_host *host, node_id from, const struct message *message,
                      enum error_code error);
