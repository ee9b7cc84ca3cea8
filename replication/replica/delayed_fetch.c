/* A fetch is held until there is something to answer. So a node hears of a commit at once if one of
 * its readers waits for that file, and otherwise not at all.
 *
 * A fetch ends when it is answered or cancelled, when the link to its node goes down, or when the
 * leader epoch changes. */
#include "replication/replica/delayed_fetch.h"

#include <utlist.h>

#include "replication/partition/fetch_local.h"
#include "replication/partition/leader.h"
#include "replication/replica/repair.h"
#include "replication/replica/replica.h"
#include "replication/replica/rpc_handlers.h"

struct request_key {
    uint64_t requester;
    uint64_t id;
};

struct delayed_fetch {
    struct request_key request;
    int32_t epoch;
    enum message_type type;
    struct local_fetch local_fetch; /* For a MESSAGE_CONSUMER_FETCH, */
    struct request_message read; /* and for the others. */
    struct fetch_waiter waiter;
    UT_hash_handle hh;
};

static node_id requester_of(const struct delayed_fetch *delayed)
{
    return (node_id)delayed->request.requester;
}

static void drop(struct replica *replica, struct delayed_fetch *delayed)
{
    struct partition_host *host = replica->partition->host;
    host->count_waiting(host, requester_of(delayed), -(ssize_t)sizeof *delayed);
    purgatory_remove(replica->partition, &delayed->waiter);
    HASH_DELETE(hh, replica->delayed_fetches, delayed);
    free(delayed);
}

void delayed_fetches_on_request(struct replica *replica, node_id from,
                                const struct message *message)
{
    struct request_key request = {from, message->request.id};
    struct delayed_fetch *delayed;
    HASH_FIND(hh, replica->delayed_fetches, &request, sizeof request, delayed);
    if (delayed)
        drop(replica, delayed);

    struct fetch_request fetch = {0};
    bool stream = message->type == MESSAGE_CONSUMER_FETCH;
    if (stream && message->payload.size == 0)
        return;
    if (stream && fetch_request_decode(message->payload, &fetch) < 0) {
        partition_refuse(replica->partition->host, from, message, ERROR_LACKING);
        return;
    }
    delayed = memory_resize(NULL, sizeof *delayed);
    *delayed = (struct delayed_fetch){
        .request = request,
        .epoch = message->epoch,
        .type = message->type,
        .read = message->request,
        .local_fetch = {.fetch = fetch, .hint = replica->local->fetch_hint},
    };
    HASH_ADD(hh, replica->delayed_fetches, request, sizeof request, delayed);
    replica->partition->host->count_waiting(replica->partition->host, from, sizeof *delayed);
    purgatory_add(&delayed->waiter, &replica->awake_fetches, &delayed->local_fetch);
    local_partition_wake(replica->local);
}

void delayed_fetches_forget(struct replica *replica, node_id peer)
{
    struct delayed_fetch *delayed;
    struct delayed_fetch *next;
    HASH_ITER(hh, replica->delayed_fetches, delayed, next) {
        if (peer == EVERY_PEER || peer == requester_of(delayed))
            drop(replica, delayed);
    }
}

/* `result` may be NULL. */
static void answer(struct replica *replica, struct delayed_fetch *delayed, enum error_code error,
                   const struct fetch_result *result)
{
    struct buffer payload = {0};
    if (result && delayed->local_fetch.fetch.kind != FETCH_WATCH)
        fetch_result_encode(result, &payload);

    /* HW is sent first, so that a follower that asked can read the bytes from its own log. */
    if (result)
        follower_session_push_hw(replica->partition->leader, requester_of(delayed));
    struct message reply = {
        .type = MESSAGE_REPLY,
        .reply = {.id = delayed->request.id, .error = error},
        .payload = buffer_slice(&payload),
    };
    partition_send(replica->partition, requester_of(delayed), &reply);
    buffer_free(&payload);
    drop(replica, delayed);
}

static bool congested(struct replica *replica, const struct delayed_fetch *delayed, size_t size)
{
    struct partition *partition = replica->partition;
    return partition->host->congested(partition, requester_of(delayed), TRAFFIC_READ, size);
}

static void try_read(struct replica *replica, struct delayed_fetch *delayed)
{
    if (congested(replica, delayed, delayed->read.size))
        return;
    rpc_handlers_on_request(replica, requester_of(delayed),
                            &(struct message){.type = delayed->type, .request = delayed->read});
    drop(replica, delayed);
}

static void try_complete(struct replica *replica, struct delayed_fetch *delayed)
{
    struct partition *partition = replica->partition;
    const struct fetch_request *fetch = &delayed->local_fetch.fetch;
    if (!partition->leader || delayed->epoch != partition->leader->epoch) {
        answer(replica, delayed, ERROR_RETRY, NULL);
        return;
    }

    if (pause_catching_up(replica->runtime))
        return;

    /* A new leader's HW may lag behind what its predecessor committed. Until it is fresh, only a
     * fetch that starts below it can be answered. */
    bool below_hw = !fetch_request_seeks(fetch) &&
                    fetch->from.end < log_state(partition->log)->hw &&
                    partition_holds(partition, fetch->from);
    if (!below_hw && !leader_fresh(partition->leader)) {
        if (!fetch_request_waits(fetch))
            answer(replica, delayed, rpc_handlers_not_fresh(replica), NULL);
        return;
    }
    bool bulky = fetch->kind == FETCH_READ || fetch->kind == FETCH_FOLLOW;
    if (bulky && congested(replica, delayed, BATCH_BYTES_MAX))
        return;

    struct fetch_result result = {0};
    bool repairing = repair_worth_waiting(replica);
    int rc = fetch_local(partition, &delayed->local_fetch, &result);
    replica->local->fetch_hint = delayed->local_fetch.hint;
    if (rc == 0)
        answer(replica, delayed, ERROR_NONE, &result);
    else if (rc == -ENODATA)
        purgatory_park(partition, &delayed->waiter);
    else if (rc == -EBADMSG) /* See read_committed() in rpc_handlers.c. */
        answer(replica, delayed,
               repairing || !replica_log_healthy(replica) ? ERROR_RETRY : ERROR_LACKING, NULL);
    fetch_result_free(&result);
}

void delayed_fetches_step(struct replica *replica)
{
    struct fetch_waiter *waiter;
    struct fetch_waiter *next;
    DL_FOREACH_SAFE(replica->awake_fetches, waiter, next) {
        struct delayed_fetch *delayed = CONTAINER_OF(waiter, struct delayed_fetch, waiter);
        if (delayed->type == MESSAGE_CONSUMER_FETCH)
            try_complete(replica, delayed);
        else
            try_read(replica, delayed);
    }
}
