/* How long reads and streams wait for a partition's leader. After one RPC has timed out, a probe
 * waits for the leader in their place. So an outage costs one wait, not one for each read. */
#pragma once

#include "replication/runtime/rpc.h"

struct client_partition;

struct leader_probe {
    bool unanswered; /* Exactly while `rpc` is under way. */
    struct rpc rpc;
};

/* An RPC to the leader, with a reader's deadline and outage timeout; the caller adds the message
 * and `done`. `lacking` says that this node has no data to fall back on, so it waits longer. */
struct rpc leader_rpc(struct client_partition *partition, bool lacking);

/* An RPC to the leader timed out. Until the probe is answered, reads that the local replica can
 * serve do not wait for the leader. */
void leader_probe_start(struct client_partition *partition);

/* The leader has changed, or its link is back. */
void leader_probe_cancel(struct client_partition *partition);
