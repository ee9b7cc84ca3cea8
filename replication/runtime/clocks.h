/* The time of day that the nodes agree on (base/cluster_clock.h), so that one wrong clock dates no
 * record. peers.c passes on the clock in each heartbeat, and node/heartbeats.c calls the review. */
#pragma once

#include "replication/base/cluster_clock.h"

struct runtime;

/* Since 1970, by the cluster's clocks and not only this host's. */
int64_t clocks_time_ns(const struct runtime *runtime);

void clocks_on_heartbeat(struct runtime *runtime, node_id peer, struct clock_report report);

/* Follows changes of the members, and wakes all partitions if the time has jumped. */
void clocks_review(struct runtime *runtime);
