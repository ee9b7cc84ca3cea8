#include "replication/client/transfer.h"

#include "replication/client/client_partition.h"
#include "replication/metadata/manifest.h"
#include "replication/partition/fetch_local.h"

enum { TRANSFER_TIMEOUT_MS = 30000 };

struct transfer {
    struct rpc rpc;
    struct call *call;
    struct buffer payload; /* The request's. */
    struct buffer manifest; /* As far as it has come. */
};

static struct call *transfer_free(struct transfer *transfer)
{
    struct call *call = transfer->call;
    buffer_free(&transfer->payload);
    buffer_free(&transfer->manifest);
    free(transfer);
    return call;
}

static int explain_lacking(enum message_type type, struct problem *problem)
{
    if (type == MESSAGE_DESCRIBE)
        return problem_set(problem, -EAGAIN, "the leader changed while it listed the files");
    if (type == MESSAGE_IMPORT) {
        problem_set(problem, -EBADMSG, "the records do not continue those that the target holds");
        return problem_remedy(problem, "copy them to another name");
    }
    problem_set(problem, -EIO, "records are damaged, and no replica that answers has them");
    return problem_remedy(problem, "bring back the other replicas, and run 'isrfs verify'");
}

static int explain(const struct rpc *rpc, const struct message *reply, struct problem *problem)
{
    const struct client_partition *partition = rpc->local->client;
    if (partition->runtime->closing)
        return errors_explain_stop(problem);
    if (partition->local->removed)
        return refusal_explain(REFUSAL_NO_PARTITION, problem);
    switch (reply ? reply->reply.error : ERROR_RETRY) {
    case ERROR_NONE:
        return 0;
    case ERROR_FULL:
        return partition_explain_outage(partition->protocol, false, -ENOSPC, problem);
    case ERROR_LACKING:
        return explain_lacking(rpc->message.type, problem);
    case ERROR_NO_FILE:
        return problem_set(problem, -ESTALE, "a file of the target was removed meanwhile");
    case ERROR_DENIED:
        return refusal_explain(
            rpc->message.type == MESSAGE_IMPORT ? REFUSAL_NOT_IMPORTING : REFUSAL_DENIED, problem);
    default:
        return partition_explain_outage(partition->protocol, false, -EAGAIN, problem);
    }
}

static void on_reply(struct rpc *rpc, const struct message *reply);

static void send_request(struct transfer *transfer, struct local_partition *local,
                         enum message_type type, struct request_message request)
{
    transfer->rpc = (struct rpc){
        .local = local,
        .message = {.type = type, .request = request, .payload = buffer_slice(&transfer->payload)},
        .deadline_ms = runtime_now(local->runtime) + TRANSFER_TIMEOUT_MS,
        .outage_timeout_ms = OUTAGE_TIMEOUT_MS + local->runtime->options.timeout_ms,
        .done = on_reply,
    };
    rpc_start(&transfer->rpc);
}

/* Returns whether that was the last part. If not, it has asked for the next. */
static bool take_part(struct transfer *transfer, const struct message *reply)
{
    uint64_t position = transfer->rpc.message.request.position + reply->payload.size;
    buffer_append(&transfer->manifest, reply->payload.data, reply->payload.size);
    if (position >= MIN(reply->reply.size, MANIFEST_BYTES_MAX) || !reply->payload.size)
        return true;
    send_request(transfer, transfer->rpc.local, MESSAGE_DESCRIBE,
                 (struct request_message){.file = reply->reply.offset, .position = position});
    return false;
}

static void on_reply(struct rpc *rpc, const struct message *reply)
{
    struct transfer *transfer = CONTAINER_OF(rpc, struct transfer, rpc);
    struct problem problem;
    if (explain(rpc, reply, &problem) < 0 || !reply) {
        call_fail(transfer_free(transfer), &problem);
        return;
    }
    bool describing = rpc->message.type == MESSAGE_DESCRIBE;
    if (describing && !take_part(transfer, reply))
        return;

    struct call *call = transfer->call;
    call->bytes = describing ? buffer_slice(&transfer->manifest) : reply->payload;
    call->size = reply->reply.offset;
    call->id = reply->reply.size;
    call_finish(call, 0);
    transfer_free(transfer);
}

static void interrupt(struct call *call)
{
    struct transfer *transfer = call->holder;
    rpc_cancel(&transfer->rpc);
    call_finish(transfer_free(transfer), -EINTR);
}

/* Returns NULL if it has failed the call. */
static struct client_partition *find(struct client *client, uint32_t id, uint32_t rights,
                                     struct call *call)
{
    struct problem problem;
    struct client_partition *partition = client_partition_find(client, id);
    int rc = partition ? client_check_rights(client, id, rights, &problem)
                       : refusal_explain(REFUSAL_NO_PARTITION, &problem);
    if (rc == 0)
        return partition;
    call_fail(call, &problem);
    return NULL;
}

static struct transfer *transfer_new(struct call *call)
{
    struct transfer *transfer = memory_zeroed(sizeof *transfer);
    transfer->call = call;
    call->holder = transfer;
    call->interrupt = interrupt;
    return transfer;
}

void transfer_describe(struct client *client, uint32_t id, struct call *call)
{
    struct client_partition *partition = find(client, id, RIGHT_READ, call);
    if (!partition)
        return;
    struct transfer *transfer = transfer_new(call);
    manifest_encode_cluster(client_cluster_id(client), &transfer->manifest);
    send_request(transfer, partition->local, MESSAGE_DESCRIBE, (struct request_message){0});
}

/* This node's own replica saves a trip, if it has the records at hand. Returns whether it had. */
static bool fetch_here(struct client_partition *partition, const struct fetch_request *fetch,
                       struct call *call)
{
    if (!partition_in_sync(partition->protocol))
        return false;
    struct local_fetch local_fetch = {.fetch = *fetch, .hint = partition->local->fetch_hint};
    struct fetch_result result = {0};
    struct buffer bytes = {0};
    bool found = fetch_local(partition->protocol, &local_fetch, &result) == 0 &&
                 result.kind != FETCH_RESULT_TAKEN_BACK && result.next.end > fetch->from.end;
    if (found) {
        partition->local->fetch_hint = local_fetch.hint;
        fetch_result_encode(&result, &bytes);
        call->bytes = buffer_slice(&bytes);
        call_finish(call, 0);
    }
    fetch_result_free(&result);
    buffer_free(&bytes);
    return found;
}

void transfer_fetch(struct client *client, uint32_t id, struct log_point from, struct call *call)
{
    struct fetch_request fetch = {.kind = FETCH_READ, .from = from};
    struct client_partition *partition = find(client, id, RIGHT_READ, call);
    if (!partition || fetch_here(partition, &fetch, call))
        return;
    struct transfer *transfer = transfer_new(call);
    fetch_request_encode(&fetch, &transfer->payload);
    send_request(transfer, partition->local, MESSAGE_CONSUMER_FETCH, (struct request_message){0});
}

void transfer_import(struct client *client, uint32_t id, struct request_message request,
                     struct slice payload, struct call *call)
{
    struct client_partition *partition = find(client, id, 0, call);
    if (!partition)
        return;
    struct transfer *transfer = transfer_new(call);
    buffer_append(&transfer->payload, payload.data, payload.size);
    send_request(transfer, partition->local, MESSAGE_IMPORT, request);
}
