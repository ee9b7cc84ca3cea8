#include "replication/client/leader_probe.h"

#include "replication/client/client_partition.h"

enum {
    /* For a leader that is heard from, but slow to answer, or to send bytes that only it has. */
    STAT_TIMEOUT_MS = 5000,
    FETCH_TIMEOUT_MS = 15000,

    /* A node that lacks the data waits through a failover, if that takes no longer. */
    FAILOVER_MS_MAX = 5000,
};

static void on_probe_end(struct rpc *rpc, const struct message *reply)
{
    (void)reply;
    rpc->local->client->probe.unanswered = false;
}

void leader_probe_start(struct client_partition *partition)
{
    struct leader_probe *probe = &partition->probe;
    if (probe->unanswered || partition->local->removed || partition->runtime->closing)
        return;
    probe->unanswered = true;
    probe->rpc = (struct rpc){
        .local = partition->local,
        .message = {.type = MESSAGE_STATUS, .request = {0}},
        .deadline_ms = NEVER,
        .outage_timeout_ms = NEVER,
        .done = on_probe_end,
    };
    rpc_start(&probe->rpc);
}

void leader_probe_cancel(struct client_partition *partition)
{
    if (partition->probe.unanswered)
        rpc_cancel(&partition->probe.rpc);
    partition->probe.unanswered = false;
}

/* Until then, silence says that this host is slow to start rather than that the leader is away. */
static bool has_met(const struct runtime *runtime, node_id leader)
{
    const struct peer *peer = &runtime->peers[leader];
    return leader == runtime->host.self || peer->refused ||
           (runtime->host.registered && peer->was_linked);
}

struct rpc leader_rpc(struct client_partition *partition, bool lacking)
{
    const struct runtime *runtime = partition->runtime;
    node_id leader = partition->protocol->leadership.leader;
    uint64_t failover_ms = 0;
    if (lacking && leader && !has_met(runtime, leader))
        failover_ms = FETCH_TIMEOUT_MS;
    else if (lacking && leader && (!runtime->host.registered || peers_in_touch(runtime)))
        failover_ms = MIN(runtime->options.timeout_ms, FAILOVER_MS_MAX);
    return (struct rpc){
        .local = partition->local,
        .message.request = {0},
        .deadline_ms = runtime_now(runtime) + (lacking ? FETCH_TIMEOUT_MS : STAT_TIMEOUT_MS),
        .outage_timeout_ms = OUTAGE_TIMEOUT_MS + failover_ms,
    };
}
