#include "replication/runtime/rpc.h"

#include <utlist.h>

#include "replication/runtime/runtime.h"

void rpc_start(struct rpc *request)
{
    struct runtime *runtime = request->local->runtime;
    request->message.request.id = ++runtime->last_rpc_id;
    local_partition_hold(request->local);
    DL_APPEND(runtime->rpcs, request);
    runtime->again = true;
}

void rpc_cancel(struct rpc *request)
{
    DL_DELETE(request->local->runtime->rpcs, request);
    local_partition_release(request->local);
}

static void finish(struct rpc *request, const struct message *reply)
{
    rpc_cancel(request);
    request->done(request, reply);
}

void rpcs_on_reply(struct runtime *runtime, node_id from, const struct message *reply)
{
    struct rpc *request;
    DL_SEARCH_SCALAR(runtime->rpcs, request, message.request.id, reply->reply.id);
    if (!request || request->sent_to != from)
        return;

    enum error_code error = reply->reply.error;
    if (error != ERROR_RETRY && error != ERROR_NOT_FRESH) {
        finish(request, reply);
        return;
    }
    request->sent_to = 0;
    request->not_fresh = error == ERROR_NOT_FRESH;
    request->message.request.repeated = true;
    backoff_refused(&request->backoff, runtime_now(runtime));
}

void rpcs_on_link(struct runtime *runtime, node_id peer)
{
    struct rpc *request;
    DL_FOREACH(runtime->rpcs, request) {
        if (request->sent_to == peer)
            request->sent_to = 0;
    }
}

static node_id target_of(const struct rpc *request)
{
    return request->peer ? request->peer : request->local->partition.leadership.leader;
}

static uint64_t give_up_ms(const struct rpc *request)
{
    const struct local_partition *local = request->local;
    const struct runtime *runtime = local->runtime;
    if (runtime->closing || local->removed)
        return 0;
    if (request->outage_timeout_ms == NEVER)
        return request->deadline_ms;

    node_id target = target_of(request);
    uint64_t away_ms = local->leader_since_ms;
    if (target && !request->not_fresh)
        away_ms = peers_silent_since(runtime, target);
    if (target && !nodeset_has(runtime->host.linked, target))
        away_ms = MIN(away_ms, runtime->peers[target].unlinked_ms);

    /* A node that has just returned may be elected before it is linked to this one. */
    if (!request->peer)
        away_ms = MAX(away_ms, local->leader_since_ms);
    return MIN(request->deadline_ms, away_ms + request->outage_timeout_ms);
}

/* Returns when it may next be sent. */
static uint64_t send(struct rpc *request, uint64_t now_ms)
{
    struct partition *partition = &request->local->partition;
    node_id target = target_of(request);
    int32_t epoch = partition->leadership.leader_epoch;
    if (!request->peer && epoch != request->sent_epoch) {
        request->sent_to = 0;
        request->not_fresh = false;
        request->backoff = (struct backoff){0};
    }
    request->sent_epoch = request->message.epoch = epoch;

    if (request->sent_to || !nodeset_has(partition->host->linked, target))
        return NEVER;
    if (now_ms < request->backoff.until_ms)
        return request->backoff.until_ms;
    request->sent_to = target;
    partition_send(partition, target, &request->message);
    return NEVER;
}

uint64_t rpcs_step(struct runtime *runtime)
{
    uint64_t deadline = NEVER;
    for (struct rpc *request = runtime->rpcs; request;) {
        uint64_t now_ms = runtime_now(runtime);
        uint64_t limit_ms = give_up_ms(request);
        if (now_ms >= limit_ms) {
            finish(request, NULL);
            request = runtime->rpcs; /* Its owner may have changed the list. */
            continue;
        }
        uint64_t sending_ms = send(request, now_ms);
        deadline = MIN(deadline, MIN(limit_ms, sending_ms));
        request = request->next;
    }
    return deadline;
}

void wait_start(struct runtime *runtime, struct wait *wait)
{
    DL_APPEND(runtime->waits, wait);
    runtime->again = true;
}

void wait_cancel(struct runtime *runtime, struct wait *wait)
{
    DL_DELETE(runtime->waits, wait);
}

uint64_t waits_step(struct runtime *runtime)
{
    uint64_t deadline = NEVER;
    for (struct wait *wait = runtime->waits; wait;) {
        int rc = runtime->closing ? -ENOTCONN : wait->over(wait) ? 0 : -ETIMEDOUT;
        if (rc == -ETIMEDOUT && runtime_now(runtime) < wait->deadline_ms) {
            deadline = MIN(deadline, wait->deadline_ms);
            wait = wait->next;
            continue;
        }
        wait_cancel(runtime, wait);
        wait->done(wait, rc);
        wait = runtime->waits;
    }
    return deadline;
}
