/* How long the client waits for a partition's leader. Once one request has timed out, the others do
 * not wait until a probe has been answered: so an outage costs one wait, not one for each read. */
#pragma once

#include "replication/runtime/rpc.h"

struct client_partition;

struct leader_probe {
    bool unanswered; /* Exactly while `request` is under way. */
    struct rpc request;
};

/* A request of the leader, with a reader's deadline and outage timeout. One that is `lacking` has
 * nothing to fall back on, and waits longer. */
struct rpc leader_request(struct client_partition *partition, bool lacking);

/* A request to the leader timed out. Until the probe is answered, reads that the local replica can
 * serve do not wait for the leader. */
void leader_probe_start(struct client_partition *partition);

/* The leader has changed, or its link is back. */
void leader_probe_cancel(struct client_partition *partition);
