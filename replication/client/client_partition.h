/* What the client keeps of one partition: its producer, the open handles and streams, and what
 * readers have been shown. The client's modules share it, and node/node_partition.c tells it what
 * happens to the partition. */
#pragma once

#include "replication/client/handles.h"
#include "replication/client/leader_probe.h"
#include "replication/client/size_cache.h"
#include "replication/client/state.h"
#include "replication/client/streams/streams.h"
#include "replication/partition/status_reply.h"

struct client_partition {
    struct client *client;
    struct runtime *runtime; /* The client's. */
    struct local_partition *local;
    struct partition *protocol; /* The local partition's: leadership, settings and any log. */

    struct producer producer;
    struct handle *handles;
    struct handle_index handle_index;
    struct streams streams;
    struct append_watch append_watch;

    struct size_cache size_cache;
    struct leader_probe probe;
    struct status_reply status; /* As last heard from a leader. */
    uint64_t outage_reported_epoch; /* Of the last leaderless state that is in the errors. */
};

void client_partition_init(struct client_partition *partition, struct client *client,
                           struct local_partition *local);

/* Closes the handles and streams that are left. It comes before the log is closed, and
 * client_partition_free() after. */
void client_partition_close(struct client_partition *partition);
void client_partition_free(struct client_partition *partition);

/* Called before and after partition_update(), with the leadership that is to come or has gone. */
void client_partition_before_update(struct client_partition *partition,
                                    const struct leadership *next);
void client_partition_after_update(struct client_partition *partition,
                                   const struct leadership *old);

/* The data lane to a peer went up or down. */
void client_partition_on_link(struct client_partition *partition, node_id peer, bool up);

/* Comes before the replica removes the file, because it decides whether that is pinned. */
void client_partition_on_file_removed(struct client_partition *partition,
                                      const struct removed_file *file);

/* Fails all writes and streams for good, as the partition or the node goes. */
void client_partition_fail(struct client_partition *partition, const struct problem *problem);

/* Reports a partition that has been without a leader for a while. Returns when to look again. */
uint64_t client_partition_report_outage(struct client_partition *partition);

/* NULL if there is none, or it has been removed. */
static inline struct client_partition *client_partition_find(const struct client *client,
                                                             uint32_t partition_id)
{
    const struct local_partition *local = local_partition_find(client->runtime, partition_id);
    return local ? local->client : NULL;
}

static inline struct client_partition *client_partition_of_file(const struct client *client,
                                                                uint64_t file)
{
    const struct meta_file *meta = metadata_file(client->runtime->metadata, file);
    return meta ? client_partition_find(client, meta->partition->id) : NULL;
}

/* These two go through all, including those that are removed and not yet freed. */
static inline struct client_partition *client_partition_first(const struct client *client)
{
    const struct local_partition *first = client->runtime->partitions;
    return first ? first->client : NULL;
}

static inline struct client_partition *
client_partition_next(const struct client_partition *partition)
{
    const struct local_partition *next = partition->local->hh.next;
    return next ? next->client : NULL;
}
