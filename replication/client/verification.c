/* client_verify(), for `isrfs verify`. replica/scrub.c does the work, on the replica's node. */
#include "replication/client/client_partition.h"

/* One call checks little, but it may begin by dropping many files from memory, or end in a
 * repair. */
enum { VERIFY_TIMEOUT_MS = 120000 };

struct verify_call {
    struct rpc rpc;
    struct verification *verification;
    struct call *call;
};

static int read_reply(const struct verify_call *verify, const struct message *reply,
                      struct problem *problem)
{
    const struct client_partition *partition = verify->rpc.local->client;
    node_id peer = verify->rpc.peer;
    if (partition->runtime->closing)
        return errors_explain_stop(problem);
    if (partition->local->removed)
        return refusal_explain(REFUSAL_NO_PARTITION, problem);
    if (leadership_slot(&partition->protocol->leadership, peer) < 0)
        return refusal_explain(REFUSAL_NOT_REPLICA, problem);
    if (!reply) {
        problem_set(problem, -EHOSTUNREACH, "the node does not answer");
        return problem_remedy(problem, "see .cluster/nodes, and run this again when it is back");
    }

    struct codec codec = codec_decoder(reply->payload);
    verification_code(&codec, verify->verification);
    if (reply->reply.error == ERROR_NONE && codec_complete(&codec))
        return 0;
    problem_set(problem, -EIO, "the node cannot open its replica");
    return problem_remedy(problem, "see .cluster/errors on node %u",
                          metadata_number(partition->runtime->metadata, peer));
}

static void on_reply(struct rpc *rpc, const struct message *reply)
{
    struct verify_call *verify = CONTAINER_OF(rpc, struct verify_call, rpc);
    struct call *call = verify->call;
    struct problem problem;
    int rc = read_reply(verify, reply, &problem);
    free(verify);
    if (rc < 0)
        call_fail(call, &problem);
    else
        call_finish(call, 0);
}

static void interrupt(struct call *call)
{
    struct verify_call *verify = call->holder;
    rpc_cancel(&verify->rpc);
    free(verify);
    call_finish(call, -EINTR);
}

void client_verify(struct client *client, uint32_t partition_id, node_id replica,
                   struct verification *verification, struct call *call)
{
    struct client_partition *partition = client_partition_find(client, partition_id);
    if (!partition) {
        call_finish(call, -ENOENT);
        return;
    }

    struct problem problem;
    if (client_check_rights(client, partition_id, 0, &problem) < 0) {
        call_fail(call, &problem);
        return;
    }

    struct verify_call *verify = memory_zeroed(sizeof *verify);
    verify->verification = verification;
    verify->call = call;
    verify->rpc = (struct rpc){
        .local = partition->local,
        .peer = replica,
        .message = {.type = MESSAGE_VERIFY,
                    .request = {.file = verification->file,
                                .position = verification->position,
                                .point.end = verification->digest_end}},
        .deadline_ms = runtime_now(client->runtime) + VERIFY_TIMEOUT_MS,
        .outage_timeout_ms = OUTAGE_TIMEOUT_MS + client->runtime->options.timeout_ms,
        .done = on_reply,
    };
    call->holder = verify;
    call->interrupt = interrupt;
    rpc_start(&verify->rpc);
}
