/* handle_sync(), which waits for the replicas' disks, and client_commit_file(), which waits only
 * for HW. Each first delivers the handle's batches, and then asks the leader to answer when the
 * point at which they end is safe. */
#include "replication/client/appender_failure.h"
#include "replication/client/appender_ledger.h"
#include "replication/client/client_partition.h"
#include "replication/metadata/rotation_chain.h"

struct sync {
    struct call *call;
    struct handle *handle;
    bool durable; /* Else it waits only for HW. */
    bool asking; /* `flush` has ended, and `rpc` is under way. */
    struct call flush;
    struct rpc rpc;
};

static void end(struct sync *sync, int rc, const struct problem *problem)
{
    struct call *call = sync->call;
    struct handle *handle = sync->handle;
    assert(handle->sync_count > 0);
    handle->sync_count--;
    free(sync);
    if (problem)
        call_fail(call, problem);
    else
        call_finish(call, rc);

    /* An error is forgotten only now that it has been heard. */
    if (handle->appender)
        appender_ledger_note(handle->appender);
    handle_release(handle);
}

static void fail(struct sync *sync, const struct problem *problem)
{
    errors_report(sync->handle->partition->local, sync->handle->file, problem);
    end(sync, 0, problem);
}

/* Like a local disk's write-back error, it is reported once: to the descriptor's own fsync(). */
static void fail_lost(struct sync *sync)
{
    struct problem problem;
    struct appender *appender = sync->handle->appender;
    const struct metadata *metadata = sync->handle->partition->runtime->metadata;
    if (appender && (appender->spools || !rotation_chain_live(metadata, sync->handle->chain))) {
        spool_explain_loss(sync->handle->partition->client, sync->handle->chain, &problem);
    } else {
        problem_set(&problem, -EIO, "lines that this descriptor wrote were lost with their leader");
        problem_remedy(&problem, "write them again; acks=all loses none to a failover");
    }
    if (appender && sync->durable) {
        appender->lost = false;
        appender->point = (struct log_point){0};
    }
    fail(sync, &problem);
}

static void fail_unanswered(struct sync *sync)
{
    const struct client_partition *partition = sync->handle->partition;
    struct problem problem;
    if (partition->runtime->closing)
        errors_explain_stop(&problem);
    else if (partition->local->removed)
        appender_explain_removal(&problem);
    else
        producer_explain_outage(&partition->producer, -ETIMEDOUT, &problem);
    fail(sync, &problem);
}

static void on_reply(struct rpc *rpc, const struct message *reply)
{
    struct sync *sync = CONTAINER_OF(rpc, struct sync, rpc);
    if (!reply)
        fail_unanswered(sync);
    else if (reply->reply.error != ERROR_NONE)
        fail_lost(sync);
    else
        end(sync, 0, NULL);
}

static void on_flushed(struct call *flush, int rc)
{
    struct sync *sync = CONTAINER_OF(flush, struct sync, flush);
    struct client_partition *partition = sync->handle->partition;
    struct appender *appender = sync->handle->appender;
    bool committed = partition_setting(partition->protocol, SETTING_ACKS) != ACKS_LEADER;
    if (rc < 0 && sync->durable && appender)
        appender->unreported = 0;
    if (rc == -EIO && sync->durable && appender && appender->spools)
        appender->lost = false; /* The spool has told this sync itself. */
    if (rc < 0 || (committed && !sync->durable)) {
        end(sync, rc, flush->problem);
        return;
    }
    if (appender && appender->lost) {
        fail_lost(sync);
        return;
    }
    if (partition->producer.outage) {
        fail_unanswered(sync);
        return;
    }

    sync->asking = true;
    sync->rpc = (struct rpc){
        .local = partition->local,
        .message = {.type = MESSAGE_SYNC, .request = {.durable = sync->durable}},
        .deadline_ms = runtime_now(partition->runtime) +
                       partition_setting(partition->protocol, SETTING_DELIVERY_TIMEOUT_MS),
        .outage_timeout_ms = NEVER,
        .done = on_reply,
    };
    if (appender)
        sync->rpc.message.request.point = appender->point;
    if (appender && sync->durable)
        appender_note_sync(appender);
    rpc_start(&sync->rpc);
}

/* The flush has put any partial line in the spool, and has not waited for that. */
static void on_queue_empty(struct call *flush, int rc)
{
    struct sync *sync = CONTAINER_OF(flush, struct sync, flush);
    const struct client_partition *partition = sync->handle->partition;
    if (rc < 0 || !sync->durable)
        on_flushed(flush, rc);
    else
        spool_await(partition->client, partition->protocol->id, sync->handle->chain, SPOOL_TIMED,
                    call_begin(flush, on_flushed));
}

static void interrupt(struct call *call)
{
    struct sync *sync = call->holder;
    if (sync->asking) {
        rpc_cancel(&sync->rpc);
        fail_unanswered(sync);
    } else {
        call_interrupt(&sync->flush);
    }
}

static void begin(struct handle *handle, bool durable, struct call *call)
{
    struct sync *sync = memory_resize(NULL, sizeof *sync);
    *sync = (struct sync){
        .call = call, .handle = handle, .durable = durable, .flush = {.done = on_queue_empty}};
    handle->references++;
    handle->sync_count++;
    call->holder = sync;
    call->interrupt = interrupt;
    if (durable)
        handle_flush(handle, &sync->flush);
    else
        appender_commit(handle->appender, &sync->flush);
}

void handle_sync(struct handle *handle, struct call *call)
{
    begin(handle, true, call);
}

/* One call for each handle and one for the spool, all of which must end. */
struct commit {
    struct call *call;
    size_t count;
    size_t pending; /* Parts under way, and one more while a loop goes through them. */
    struct problem problem; /* The first. */
    struct commit_part {
        struct call call;
        struct commit *commit;
    } parts[];
};

static void drop_pending(struct commit *commit)
{
    assert(commit->pending > 0);
    if (--commit->pending > 0)
        return;
    if (commit->problem.code)
        call_fail(commit->call, &commit->problem);
    else
        call_finish(commit->call, 0);
    free(commit);
}

static void on_part_end(struct call *call, int rc)
{
    struct commit *commit = CONTAINER_OF(call, struct commit_part, call)->commit;
    if (rc < 0 && !commit->problem.code)
        commit->problem = *call->problem;
    drop_pending(commit);
}

static struct call *add_part(struct commit *commit)
{
    struct commit_part *part = &commit->parts[commit->count++];
    *part = (struct commit_part){.call = {.done = on_part_end}, .commit = commit};
    return &part->call;
}

static void interrupt_commit(struct call *call)
{
    struct commit *commit = call->holder;
    commit->pending++;
    for (size_t i = 0; i < commit->count; i++)
        call_interrupt(&commit->parts[i].call);
    drop_pending(commit);
}

/* A handle that has failed is left out: its error is for its own writer. */
static bool has_written(const struct handle *handle)
{
    const struct appender *appender = handle->appender;
    return appender && !appender->failure && !appender->partial_line.failed_code;
}

void client_commit_file(struct client *client, uint64_t file, struct call *call)
{
    struct client_partition *partition = client_partition_of_file(client, file);
    if (!partition) {
        call_finish(call, -ESTALE);
        return;
    }

    uint64_t chain = metadata_file(client->runtime->metadata, file)->chain;
    size_t count = 1;
    MULTIMAP_FOREACH(entry, &partition->handle_index.by_chain, chain)
        count += has_written(CONTAINER_OF(entry, struct handle, by_chain));
    struct commit *commit = memory_zeroed(sizeof *commit + count * sizeof commit->parts[0]);
    commit->call = call;
    commit->pending = count + 1;
    call->holder = commit;
    call->interrupt = interrupt_commit;

    MULTIMAP_FOREACH(entry, &partition->handle_index.by_chain, chain) {
        struct handle *handle = CONTAINER_OF(entry, struct handle, by_chain);
        if (has_written(handle))
            begin(handle, false, add_part(commit));
    }
    spool_await(client, partition->protocol->id, chain, SPOOL_TIMED, add_part(commit));
    drop_pending(commit);
}
