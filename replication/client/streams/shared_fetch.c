#include "replication/client/streams/shared_fetch.h"

#include <utlist.h>

#include "replication/client/client_partition.h"
#include "replication/partition/leader.h"

/* Results are counted only as their readers are served, after the step. */
enum { STEP_BYTES_MAX = 4 * MIB };

/* A seek must see every commit before it, so it shares nothing. Nor does a cursor's fetch, because
 * its files change when it is set or a file is renamed. */
static bool is_shareable(const struct fetch_request *fetch)
{
    return !fetch_request_seeks(fetch) && !fetch->filter.cursor;
}

/* Committed records do not change, so a reader that comes a moment late can still share a fetch
 * that has ended with some. */
static bool can_join(const struct shared_fetch *shared)
{
    return !shared->ended ||
           (fetch_result_count(&shared->result) > 0 && !shared->outdated &&
            shared->unclean_epoch == shared->partition->protocol->leadership.unclean_epoch);
}

/* Within a step, waking would repeat the step at once. A long search that finds nothing would then
 * hold up the loop. */
static void wake(struct client_partition *partition)
{
    if (!partition->streams.stepping)
        local_partition_wake(partition->local);
}

static struct shared_fetch *begin(struct client_partition *partition,
                                  const struct fetch_request *fetch)
{
    struct shared_fetch *shared = memory_zeroed(sizeof *shared);
    shared->fetch = *fetch;
    shared->partition = partition;
    shared->unclean_epoch = partition->protocol->leadership.unclean_epoch;
    shared->local_fetch =
        (struct local_fetch){.fetch = *fetch, .hint = partition->local->fetch_hint};
    purgatory_add(&shared->waiter, &partition->streams.awake_fetches, &shared->local_fetch);
    partition->streams.begun = true;
    wake(partition);
    return shared;
}

static void unlist(struct shared_fetch *shared)
{
    if (shared->listed)
        HASH_DELETE(hh, shared->partition->streams.shared_fetches, shared);
    shared->listed = false;
}

static struct shared_fetch *share(struct client_partition *partition,
                                  const struct fetch_request *fetch)
{
    struct fetch_key key = {fetch->filter.id, fetch->from.end, fetch->from.epoch,
                            (uint16_t)fetch->kind, fetch->filter.chain};
    struct shared_fetch *shared;
    HASH_FIND(hh, partition->streams.shared_fetches, &key, sizeof key, shared);
    if (shared && can_join(shared))
        return shared;
    if (shared)
        unlist(shared);

    shared = begin(partition, fetch);
    shared->key = key;
    shared->listed = true;
    HASH_ADD(hh, partition->streams.shared_fetches, key, sizeof key, shared);
    return shared;
}

struct shared_fetch *shared_fetch_join(struct client_partition *partition,
                                       const struct fetch_request *fetch,
                                       struct fetch_listener *listener)
{
    struct shared_fetch *shared =
        is_shareable(fetch) ? share(partition, fetch) : begin(partition, fetch);
    shared->references++;
    if (!shared->ended)
        DL_APPEND(shared->listeners, listener);
    return shared;
}

void fetch_listener_wake(struct client_partition *partition, struct fetch_listener *listener)
{
    if (!listener->due_prev)
        DL_APPEND2(partition->streams.due, listener, due_prev, due_next);
}

static void stop_asking(struct shared_fetch *shared)
{
    struct rpc *rpc = &shared->rpc;
    if (!shared->asking)
        return;

    /* The same message without a payload withdraws it. Otherwise the leader would hold it until the
     * file's next record, unless that has come already. */
    if (rpc->sent_to && fetch_result_count(&shared->result) == 0) {
        struct message withdrawal = rpc->message;
        withdrawal.payload = (struct slice){0};
        partition_send(shared->partition->protocol, rpc->sent_to, &withdrawal);
    }
    shared->asking = false;
    rpc_cancel(rpc);
}

void shared_fetch_leave(struct shared_fetch *shared, struct fetch_listener *listener)
{
    assert(shared->references > 0);
    if (!shared->ended)
        DL_DELETE(shared->listeners, listener);
    if (--shared->references > 0)
        return;
    stop_asking(shared);
    unlist(shared);
    if (!shared->ended)
        purgatory_remove(shared->partition->protocol, &shared->waiter);
    fetch_result_free(&shared->result);
    buffer_free(&shared->payload);
    free(shared);
}

static void end(struct shared_fetch *shared, int rc)
{
    assert(!shared->ended);
    stop_asking(shared);
    purgatory_remove(shared->partition->protocol, &shared->waiter);
    shared->ended = true;
    shared->rc = rc;
    for (; shared->listeners; shared->listeners = shared->listeners->next)
        fetch_listener_wake(shared->partition, shared->listeners);
    wake(shared->partition);
}

/* Asking the leader */

static void take_fetch_result(struct shared_fetch *shared, struct slice payload)
{
    struct log_point *heard = &shared->partition->streams.heard;
    int32_t unclean_epoch = shared->partition->protocol->leadership.unclean_epoch;
    int rc = fetch_result_decode(payload, &shared->result);
    if (rc == 0 && (heard->epoch != unclean_epoch || heard->end < shared->result.hw))
        *heard = (struct log_point){unclean_epoch, shared->result.hw};
    end(shared, rc < 0 ? -EBADMSG : 0);
}

static void on_reply(struct rpc *rpc, const struct message *reply)
{
    struct shared_fetch *shared = CONTAINER_OF(rpc, struct shared_fetch, rpc);
    shared->asking = false;
    purgatory_wake(shared->partition->protocol, &shared->waiter);
    local_partition_wake(shared->partition->local);
    if (!reply && !rpc->not_fresh)
        leader_probe_start(shared->partition);

    if (!reply && fetch_request_seeks(&shared->fetch))
        shared->unconfirmed = true;
    else if (!reply)
        end(shared, -EIO);
    else if (shared->watching)
        shared->watched = true;
    else if (reply->reply.error == ERROR_NONE)
        take_fetch_result(shared, reply->payload);
    else
        end(shared, reply->reply.error == ERROR_DENIED ? -EACCES : -EBADMSG);
}

/* An in-sync replica that waits for new records asks only for HW, and then reads its own log. */
static void ask(struct shared_fetch *shared, bool has_local)
{
    struct client_partition *partition = shared->partition;
    struct fetch_request fetch = shared->fetch;
    shared->watching = fetch_request_waits(&fetch) && has_local && !shared->watched &&
                       partition_in_sync(partition->protocol);
    if (shared->watching)
        fetch.kind = FETCH_WATCH;
    shared->payload.size = 0;
    fetch_request_encode(&fetch, &shared->payload);

    assert(!shared->asking && !shared->ended);
    shared->asking = true;
    shared->rpc = leader_rpc(partition, !has_local || !fetch_request_seeks(&fetch));
    shared->rpc.message.type = MESSAGE_CONSUMER_FETCH;
    shared->rpc.message.payload = buffer_slice(&shared->payload);
    shared->rpc.done = on_reply;
    if (fetch_request_waits(&fetch))
        shared->rpc.deadline_ms = shared->rpc.outage_timeout_ms = NEVER;
    rpc_start(&shared->rpc);
}

/* This node's own log */

/* A replica that has not met the leader since an unclean election may hold what was taken back. */
static bool may_use_local(const struct shared_fetch *shared)
{
    const struct partition *partition = shared->partition->protocol;
    return partition->log && !shared->local_damaged &&
           (partition_in_sync(partition) ||
            epoch_cache_latest(log_epochs(partition->log)) >= partition->leadership.unclean_epoch);
}

static bool local_hw_is_fresh(const struct client_partition *client_partition)
{
    const struct partition *partition = client_partition->protocol;
    const struct log_state *state = log_state(partition->log);
    return partition->leader
               ? leader_fresh(partition->leader)
               : size_cache_surely_in_sync(client_partition) && state->hw == state->leo;
}

/* As fetch_local(), but -ERANGE if only the leader can answer. */
static int try_local(struct shared_fetch *shared)
{
    struct partition *partition = shared->partition->protocol;
    const struct fetch_request *fetch = &shared->fetch;
    if (fetch_request_seeks(fetch) && !shared->unconfirmed && !local_hw_is_fresh(shared->partition))
        return -ERANGE;
    if (fetch->kind == FETCH_READ && fetch->from.end >= log_state(partition->log)->hw)
        return -ERANGE;

    int rc = fetch_local(partition, &shared->local_fetch, &shared->result);
    shared->partition->local->fetch_hint = shared->local_fetch.hint;
    shared->local_damaged = rc == -EBADMSG;
    if (rc == 0 && shared->result.kind == FETCH_RESULT_TAKEN_BACK) {
        fetch_result_free(&shared->result);
        return -ERANGE;
    }
    return rc;
}

void shared_fetch_advance(struct shared_fetch *shared)
{
    struct client_partition *partition = shared->partition;
    if (shared->ended || purgatory_holds(&shared->waiter) || pause_catching_up(partition->runtime))
        return;
    if (file_filter_gone(partition->runtime->metadata, shared->fetch.filter)) {
        end(shared, -ESTALE);
        return;
    }

    /* An outage costs one wait, not one for each stream. */
    bool has_local = may_use_local(shared);
    if (has_local && fetch_request_seeks(&shared->fetch) && partition->probe.unanswered)
        shared->unconfirmed = true;

    int rc = has_local ? try_local(shared) : -ERANGE;
    bool will_be_woken = rc == -EAGAIN || (rc == -ENODATA && partition->protocol->leader);
    if (rc == 0)
        end(shared, 0);
    else if (shared->unconfirmed && !will_be_woken)
        end(shared, -EIO);
    else if (!shared->asking && !will_be_woken)
        ask(shared, fetch_request_seeks(&shared->fetch) ? has_local : rc == -ENODATA);

    /* A log that cannot be used yet may become usable in any step. */
    if (!shared->ended && fetch_request_waits(&shared->fetch) &&
        (has_local ? rc == -ENODATA || rc == -ERANGE : !partition->protocol->log))
        purgatory_park(partition->protocol, &shared->waiter);
}

void shared_fetches_step(struct client_partition *partition)
{
    struct fetch_waiter *waiter;
    struct fetch_waiter *next;
    size_t fetched_bytes = 0;
    DL_FOREACH_SAFE(partition->streams.awake_fetches, waiter, next) {
        if (fetched_bytes >= STEP_BYTES_MAX) {
            partition->streams.begun = true;
            return;
        }
        struct shared_fetch *shared = CONTAINER_OF(waiter, struct shared_fetch, waiter);
        shared_fetch_advance(shared);
        fetched_bytes += shared->result.bytes.size;
    }
}
