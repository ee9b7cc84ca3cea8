#include "replication/runtime/rpc.h"

#include <utlist.h>

#include "replication/runtime/runtime.h"

void rpc_start(struct rpc *rpc)
{
    struct runtime *runtime = rpc->local->runtime;
    assert(rpc->done);
    rpc->message.request.id = ++runtime->last_rpc_id;
    local_partition_hold(rpc->local);
    DL_APPEND(runtime->rpcs, rpc);
    runtime->again = true;
}

void rpc_cancel(struct rpc *rpc)
{
    DL_DELETE(rpc->local->runtime->rpcs, rpc);
    local_partition_release(rpc->local);
}

static void finish(struct rpc *rpc, const struct message *reply)
{
    rpc_cancel(rpc);
    rpc->done(rpc, reply);
}

void rpcs_on_reply(struct runtime *runtime, node_id from, const struct message *reply)
{
    struct rpc *rpc;
    DL_SEARCH_SCALAR(runtime->rpcs, rpc, message.request.id, reply->reply.id);
    if (!rpc || rpc->sent_to != from)
        return;

    enum error_code error = reply->reply.error;
    if (error != ERROR_RETRY && error != ERROR_NOT_FRESH) {
        finish(rpc, reply);
        return;
    }
    rpc->sent_to = 0;
    rpc->not_fresh = error == ERROR_NOT_FRESH;
    rpc->message.request.repeated = true;
    backoff_refused(&rpc->backoff, runtime_now(runtime));
}

void rpcs_on_link(struct runtime *runtime, node_id peer)
{
    struct rpc *rpc;
    DL_FOREACH(runtime->rpcs, rpc) {
        if (rpc->sent_to == peer)
            rpc->sent_to = 0;
    }
}

static node_id target_of(const struct rpc *rpc)
{
    return rpc->peer ? rpc->peer : rpc->local->partition.leadership.leader;
}

static uint64_t give_up_ms(const struct rpc *rpc)
{
    const struct local_partition *local = rpc->local;
    const struct runtime *runtime = local->runtime;
    if (runtime->closing || local->removed)
        return 0;
    if (rpc->outage_timeout_ms == NEVER)
        return rpc->deadline_ms;

    node_id target = target_of(rpc);

    /* A leader that is missing, or whose HW is not fresh yet, counts as away since its election. */
    uint64_t away_ms = local->leader_since_ms;
    if (target && !rpc->not_fresh)
        away_ms = peers_silent_since(runtime, target);
    if (target && !nodeset_has(runtime->host.linked, target))
        away_ms = MIN(away_ms, runtime->peers[target].unlinked_ms);

    /* A node that has just returned may be elected before it is linked to this one. */
    if (!rpc->peer)
        away_ms = MAX(away_ms, local->leader_since_ms);
    return MIN(rpc->deadline_ms, away_ms + rpc->outage_timeout_ms);
}

/* Returns when it may next be sent. */
static uint64_t send(struct rpc *rpc, uint64_t now_ms)
{
    struct partition *partition = &rpc->local->partition;
    node_id target = target_of(rpc);
    int32_t epoch = partition->leadership.leader_epoch;
    if (!rpc->peer && epoch != rpc->sent_epoch) {
        rpc->sent_to = 0;
        rpc->not_fresh = false;
        rpc->backoff = (struct backoff){0};
    }
    rpc->sent_epoch = rpc->message.epoch = epoch;

    if (rpc->sent_to || !nodeset_has(partition->host->linked, target))
        return NEVER;
    if (now_ms < rpc->backoff.until_ms)
        return rpc->backoff.until_ms;
    rpc->sent_to = target;
    partition_send(partition, target, &rpc->message);
    return NEVER;
}

uint64_t rpcs_step(struct runtime *runtime)
{
    uint64_t deadline = NEVER;
    for (struct rpc *rpc = runtime->rpcs; rpc;) {
        uint64_t now_ms = runtime_now(runtime);
        uint64_t limit_ms = give_up_ms(rpc);
        if (now_ms >= limit_ms) {
            finish(rpc, NULL);
            rpc = runtime->rpcs; /* Its owner may have changed the list. */
            continue;
        }
        uint64_t resend_ms = send(rpc, now_ms);
        deadline = MIN(deadline, MIN(limit_ms, resend_ms));
        rpc = rpc->next;
    }
    return deadline;
}
