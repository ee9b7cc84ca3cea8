/* One partition on one node: its leadership and, with a replica, its leader or follower.
 *
 * Messages and changes of metadata go in and are only recorded. partition_step() then does whatever
 * has become due, so a burst of events costs one acknowledgement and one move of HW. All effects go
 * through the log and the host; nothing here touches a socket, a thread or the real time. */
#pragma once

#include "replication/base/call.h"
#include "replication/base/cluster_clock.h"
#include "replication/log/log.h"
#include "replication/metadata/command.h"
#include "replication/partition/follower.h"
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
    nodeset linked; /* Peers whose data lane is up, and this node. */

    /* Totals that the partitions keep. */
    uint64_t stored_bytes;
    uint64_t stored_inodes; /* At most this many were taken by appends. */
    struct node_stats stats;

    void (*send)(struct partition_host *host, node_id peer, struct message *message);
    void (*push)(struct partition_host *host);

    /* Whether bulk data for a peer must wait. If so, the partition is woken when it need not. */
    bool (*congested)(struct partition *partition, node_id peer);

    /* Asks for a step before this turn of the loop ends. */
    void (*wake)(struct partition *partition);

    /* Whether a command would reach a controller now. */
    bool (*in_touch)(struct partition_host *host);

    /* Brings `disk_full` up to date. */
    void (*review_space)(struct partition_host *host);

    /* Retries until the command is applied or refused, or the call is interrupted. */
    void (*propose)(struct partition_host *host, const struct command *command, struct call *call);

    /* `file` may be 0. */
    void (*report)(struct partition *partition, uint64_t file, const struct problem *problem);
    void (*on_damage)(struct partition *partition, const struct damage *damage);
    void (*on_committed_cut)(struct partition *partition);
};

struct partition {
    struct partition_host *host;
    uint32_t id;

    /* Copies, as of the last partition_update(). */
    struct leadership leadership;
    struct partition_settings settings;
    uint32_t min_isr;
    bool out_of_space;

    struct log *log; /* NULL without a replica, or while it cannot be opened. */
    bool serving; /* The log is fit to lead or follow. */
    bool damaged; /* Some of it is still to be mended. */

    struct leader *leader; /* NULL unless this node leads. */
    int32_t led_epoch; /* The last that it led: no epoch is ever resumed. */
    struct follower follower;
    struct partition_stats stats;
};

void partition_init(struct partition *partition, struct partition_host *host, uint32_t id);

/* Takes up the metadata's present view. */
void partition_update(struct partition *partition, const struct meta_partition *meta);

/* Starts or stops the replica's part in the protocol. Stop it before closing the log. */
void partition_serve(struct partition *partition, bool serving);

/* Stops for good. */
void partition_close(struct partition *partition);

/* Takes the messages between leaders and followers, MESSAGE_PRODUCE and MESSAGE_SYNC. */
void partition_on_message(struct partition *partition, node_id from, const struct message *message);

/* The data lane to a peer went up or down: nothing that was sent before will be answered. */
void partition_on_link(struct partition *partition, node_id peer);

/* Returns when it must be stepped again, if nothing else happens; NEVER for an idle partition. */
uint64_t partition_step(struct partition *partition);

/* Whether this node's replica is known to hold every committed record. */
bool partition_in_sync(const struct partition *partition);

/* Whether the metadata lets a write succeed, under the partition's `acks`. */
bool partition_writable(const struct partition *partition);

/* Says why the partition takes no writes, as far as this node can tell, and returns `code`.
 * `rotating` is whether the leader last refused a write because of a rotation. */
int partition_explain_outage(const struct partition *partition, bool rotating, int code,
                             struct problem *problem);

static inline uint64_t partition_host_now(const struct partition_host *host)
{
    return host->clock->monotonic_ms(host->clock);
}

static inline int64_t partition_host_wall_ns(const struct partition_host *host)
{
    return host->clock->wall_ns(host->clock);
}

/* For the roles. */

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

/* Fills in the partition's id. */
void partition_send(struct partition *partition, node_id peer, struct message *message);

/* This replica's position, as it may be reported. */
struct position partition_position(const struct partition *partition);

/* This replica's first `end` records. */
struct log_point partition_point(const struct partition *partition, uint64_t end);
bool partition_holds(const struct partition *partition, struct log_point point);

/* Starts a flush if the log is not flushed up to `offset` and none is under way. */
void partition_flush_to(struct partition *partition, uint64_t offset);

/* Appends, and tells the host what that took of the disk. */
int partition_store(struct partition *partition, const struct batch *batch, const uint8_t *payload);
