#include "replication/runtime/rpc.h"

#include <utlist.h>

#include "replication/runtime/runtime.h"

/* A link on which replies came this recently is working through the requests before ours. Short
 * ones count only for a request that has waited a while, or an RPC's own refusals would. */
enum { READ_STALL_MS = 5000, QUEUED_AFTER_MS = 1000 };

static void review(struct timer *timer);

static void review_soon(struct rpc *rpc)
{
    timer_set(&rpc->local->runtime->timers, &rpc->timer, 0, review);
    rpc->local->runtime->again = true;
}

void rpc_start(struct rpc *rpc)
{
    struct runtime *runtime = rpc->local->runtime;
    assert(rpc->done);
    rpc->message.request.id = ++runtime->last_rpc_id;
    rpc->waiting_since_ms = runtime_now(runtime);
    local_partition_hold(rpc->local);
    HASH_ADD(hh, runtime->rpcs, message.request.id, sizeof rpc->message.request.id, rpc);
    DL_APPEND(rpc->local->rpcs, rpc);
    review_soon(rpc);
}

void rpc_cancel(struct rpc *rpc)
{
    struct runtime *runtime = rpc->local->runtime;
    timer_cancel(&runtime->timers, &rpc->timer);
    HASH_DELETE(hh, runtime->rpcs, rpc);
    DL_DELETE(rpc->local->rpcs, rpc);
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
    HASH_FIND(hh, runtime->rpcs, &reply->reply.id, sizeof reply->reply.id, rpc);
    if (!rpc || rpc->sent_to != from)
        return;

    enum error_code error = reply->reply.error;
    if (error != ERROR_RETRY && error != ERROR_NOT_FRESH && error != ERROR_FRESH_SOON) {
        finish(rpc, reply);
        return;
    }
    if (rpc->queued || error == ERROR_FRESH_SOON)
        rpc->deadline_ms = MAX(rpc->deadline_ms, runtime_now(runtime) + READ_STALL_MS);
    rpc->queued = false;
    rpc->waiting_since_ms = runtime_now(runtime);
    rpc->sent_to = 0;
    rpc->not_fresh = error == ERROR_NOT_FRESH;
    rpc->message.request.repeated = true;
    backoff_refused(&rpc->backoff, runtime_now(runtime));
    review_soon(rpc);
}

static node_id target_of(const struct rpc *rpc)
{
    return rpc->peer ? rpc->peer : rpc->local->partition.leadership.leader;
}

void rpcs_on_link(struct runtime *runtime, node_id peer)
{
    for (struct rpc *rpc = runtime->rpcs; rpc; rpc = rpc->hh.next) {
        if (rpc->sent_to == peer)
            rpc->sent_to = 0;
        if (target_of(rpc) == peer)
            review_soon(rpc);
    }
}

void rpcs_on_leader(struct local_partition *local)
{
    struct rpc *rpc;
    DL_FOREACH(local->rpcs, rpc)
        review_soon(rpc);
}

static uint64_t give_up_ms(const struct rpc *rpc)
{
    const struct local_partition *local = rpc->local;
    const struct runtime *runtime = local->runtime;
    if (local->removed)
        return 0;
    if (rpc->outage_timeout_ms == NEVER)
        return rpc->deadline_ms;

    node_id target = target_of(rpc);

    /* A leader that is missing, or whose HW is not fresh yet, counts as away since its election.
     * One that has been asked again may be fresh by now, with a long answer on its way. */
    uint64_t away_ms = local->leader_since_ms;
    if (target && (!rpc->not_fresh || rpc->sent_to))
        away_ms = peers_silent_since(runtime, target);
    if (target && !nodeset_has(runtime->host.linked, target))
        away_ms = MIN(away_ms, runtime->peers[target].unlinked_ms);

    /* A node that has just returned may be elected before it is linked to this one. */
    if (!rpc->peer)
        away_ms = MAX(away_ms, local->leader_since_ms);

    /* The answer may have to wait for a sync or two. */
    uint64_t allowance_ms = 2 * (uint64_t)peers_disk_allowance_ms(runtime);
    return MIN(rpc->deadline_ms, away_ms + rpc->outage_timeout_ms) + allowance_ms;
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

/* Other bytes may go on coming for ever, so they count only for as long as a write would wait. */
static uint64_t bytes_came_ms(const struct rpc *rpc)
{
    uint64_t limit_ms = rpc->waiting_since_ms +
                        partition_setting(&rpc->local->partition, SETTING_DELIVERY_TIMEOUT_MS);
    return MIN(rpc->local->runtime->peers[rpc->sent_to].data_ms,
               limit_ms - MIN(limit_ms, READ_STALL_MS));
}

static void allow_for_queueing(struct rpc *rpc, uint64_t now_ms)
{
    enum message_type type = rpc->message.type;
    bool wants_bytes =
        type == MESSAGE_READ || type == MESSAGE_COPY_BLOCK || type == MESSAGE_CONSUMER_FETCH;
    if (!rpc->sent_to || !(wants_bytes || type == MESSAGE_STAT))
        return;
    const struct peer *peer = &rpc->local->runtime->peers[rpc->sent_to];
    uint64_t moved_ms = wants_bytes ? peer->read_ms : 0;
    if (now_ms >= rpc->waiting_since_ms + QUEUED_AFTER_MS)
        moved_ms = MAX(moved_ms, MAX(peer->reply_ms, bytes_came_ms(rpc)));
    rpc->queued |= moved_ms && moved_ms + READ_STALL_MS > rpc->deadline_ms;
    if (rpc->queued)
        rpc->deadline_ms = MAX(rpc->deadline_ms, moved_ms + READ_STALL_MS);
}

/* Hearing from the target only puts the limit off, so that needs no review of its own. */
static void review(struct timer *timer)
{
    struct rpc *rpc = CONTAINER_OF(timer, struct rpc, timer);
    struct runtime *runtime = rpc->local->runtime;
    uint64_t now_ms = runtime_now(runtime);
    allow_for_queueing(rpc, now_ms);
    uint64_t limit_ms = give_up_ms(rpc);
    if (now_ms >= limit_ms)
        finish(rpc, NULL);
    else
        timer_set(&runtime->timers, timer, earlier_deadline(limit_ms, send(rpc, now_ms)), review);
}

void rpcs_end(struct runtime *runtime)
{
    while (runtime->rpcs)
        finish(runtime->rpcs, NULL);
}
