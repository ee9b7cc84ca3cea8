/* What a node knows of the cluster's condition and its own, without asking anyone. fs/virtual/
 * shows it as health and metrics. */
#pragma once

#include "replication/client/client.h"
#include "replication/partition/stats.h"
#include "replication/wire/node_health.h"

enum { DAY_SECONDS = 24 * 60 * 60, CERTIFICATE_NOTICE_S = 30 * DAY_SECONDS };

struct cluster_status {
    int64_t now_s; /* Since 1970. */
    int64_t founded_s;
    bool clocks_decide; /* Enough of them are known to tell which one is off. */
    node_id self;
    node_number own_number;
    node_id controller;
    nodeset up;
    nodeset stalled; /* Their disk, their metadata or their whole process is stuck. */

    /* By node id. */
    nodeset blocked[NODES_MAX + 1]; /* Those with which it exchanges heartbeats, but no data. */
    struct node_health health[NODES_MAX + 1]; /* Zeros unless up, stalled or this node. */
    int64_t certificate_expiry_s[NODES_MAX + 1]; /* 0 until it first starts. */
    int64_t clock_error_ms[NODES_MAX + 1]; /* Ahead of the cluster's time. 0 as for `health`. */
};

void client_cluster_status(const struct client *client, struct cluster_status *cluster_status);

/* In the same words for the node's log and for health. */
void cluster_status_explain_covered_files(node_number number, const struct covered_files *files,
                                          struct problem *problem);

/* As in replica/periodic_scrub.h. */
struct scrub_figures {
    uint64_t period_ms, age_ms, finished_ms;
    uint64_t left_bytes, total_bytes;
    uint64_t mended_count, unmended_count;
};

struct node_figures {
    uint64_t disk_used_bytes;
    uint64_t disk_free_bytes;
    uint64_t disk_used_inodes, disk_free_inodes; /* Both 0 where they have no limit. */
    bool disk_full;
    uint64_t disk_reserve_bytes;
    uint64_t stored_bytes;
    uint64_t queued_bytes;
    uint64_t spool_bytes, spool_limit_bytes;
    struct scrub_figures scrub;
    uint64_t error_count;
    const struct node_stats *stats;
};

struct node_figures client_figures(const struct client *client);

/* NULL if the node does not know that partition. */
const struct partition_stats *client_partition_stats(const struct client *client,
                                                     uint32_t partition);
