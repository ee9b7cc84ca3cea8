/* The cluster's time. peers.c passes on the clock in each heartbeat, and node/ has it reviewed. */
#pragma once

#include "replication/base/cluster_clock.h"

struct runtime;

/* Since 1970, by the cluster's clocks and not only this host's. */
int64_t clocks_time_ns(const struct runtime *runtime);

void clocks_on_heartbeat(struct runtime *runtime, node_id peer, struct clock_report report);

/* Looks for a change of members, and for a step of the time. */
void clocks_review(struct runtime *runtime);
