/* stat() and read(), for fs/. They are served from this node's log if that is sure to have all that
 * is committed. Otherwise the leader is asked. If it does not answer, the node serves what it
 * holds, and fails with -EIO where it knows that it lacks bytes. */
#include "replication/client/client_partition.h"

struct read {
    struct call *call;
    struct client_partition *partition;
    struct handle *handle; /* NULL for client_stat(). */
    uint64_t file;
    bool is_stat; /* It wants the size, not bytes. */
    bool last_known; /* That will do, if the size is unknown. */
    uint64_t position;
    size_t size;

    bool asked; /* The leader has answered, or will not. */
    bool fetched; /* Likewise, for the bytes. */
    bool lacking; /* It was, when the leader was last asked, which then gets longer to answer. */
    bool may_ask_again; /* The leader has not answered, but has not had that longer time. */
    bool prefetched; /* A worker has been asked to load the blocks. */
    uint32_t repair_count; /* How often it has met damage, here or on the leader. */
    struct rpc rpc;
    struct wait wait;
};

/* Takes the next step. Each RPC and each wait comes back here. */
static void advance(struct read *read);

/* A time that was set in the metadata holds until the file grows. Then it is the last batch's. */
static int64_t modified_ns(const struct client *client, uint64_t file, struct size_info info)
{
    const struct meta_file *meta = metadata_file(client->runtime->metadata, file);
    if (meta && info.size <= meta->mtime_size)
        return meta->attributes.mtime_ns;
    return MIN(MAX(info.time_ms, 0), INT64_MAX / NS_PER_MS) * NS_PER_MS;
}

/* `problem` may be NULL. */
static void end(struct read *read, int rc, const struct problem *problem)
{
    struct read ended = *read;
    free(read);
    if (problem)
        errors_refuse(ended.partition->local, ended.file, problem, ended.call);
    else
        call_finish(ended.call, rc);
    if (ended.handle)
        handle_release(ended.handle);
    local_partition_release(ended.partition->local);
}

static void deliver(struct read *read, struct slice bytes)
{
    if (bytes.size)
        read->handle->read_end = MAX(read->handle->read_end, read->position + bytes.size);
    read->call->bytes = bytes;
    end(read, 0, NULL);
}

static bool removed(const struct read *read)
{
    return !metadata_file(read->partition->runtime->metadata, read->file);
}

static void fail_lacking(struct read *read)
{
    struct problem problem;
    if (removed(read)) {
        problem_set(&problem, -ESTALE, "the file was removed, and this node holds no copy of it");
    } else if (read->repair_count) {
        problem_set(&problem, -EIO,
                    "bytes from position %llu are damaged here, and no replica that "
                    "answers has them",
                    (unsigned long long)read->position);
        problem_remedy(&problem, "bring back the other replicas; the rest of the file can be read");
    } else {
        struct problem outage;
        producer_explain_outage(&read->partition->producer, -EIO, &outage);
        problem_set(&problem, -EIO, "this node %s, and %s",
                    read->partition->local->has_replica ? "lacks some of the file"
                                                        : "holds no replica",
                    outage.cause);
        problem_remedy(&problem, "%s", outage.remedy);
    }
    end(read, 0, &problem);
}

static void on_reply(struct rpc *rpc, const struct message *reply)
{
    struct read *read = CONTAINER_OF(rpc, struct read, rpc);
    read->call->interrupt = NULL;
    bool answered = reply && reply->reply.error == ERROR_NONE;
    bool fetching = rpc->message.type == MESSAGE_READ;
    read->asked = true;
    read->may_ask_again = !reply && !read->lacking;
    read->fetched = (fetching || !answered) && !read->may_ask_again;

    if (!reply && !rpc->not_fresh)
        leader_probe_start(read->partition);
    if (reply && reply->reply.error == ERROR_LACKING)
        read->repair_count++;
    if (answered && !removed(read))
        size_cache_on_answer(read->partition, read->file, &reply->reply);
    if (answered && fetching && !read->handle->stale && reply->payload.size <= read->size)
        deliver(read, reply->payload);
    else
        advance(read);
}

static void interrupt(struct call *call)
{
    struct read *read = call->holder;
    rpc_cancel(&read->rpc);
    end(read, -EINTR, NULL);
}

static void ask(struct read *read, enum message_type type, bool lacking)
{
    read->lacking = lacking;
    read->rpc = leader_rpc(read->partition, lacking);
    read->rpc.message = (struct message){
        .type = type,
        .request = {.file = read->file, .position = read->position, .size = (uint32_t)read->size},
    };
    read->rpc.done = on_reply;
    read->call->holder = read;
    read->call->interrupt = interrupt;
    rpc_start(&read->rpc);
}

static bool log_ready(const struct wait *wait)
{
    const struct client_partition *partition = CONTAINER_OF(wait, struct read, wait)->partition;
    return !partition->protocol->log || partition->local->removed ||
           !(log_prefetching(partition->protocol->log) ||
             partition->client->replica_operations->repair_worth_waiting(
                 partition->local->replica));
}

static void on_wait_end(struct wait *wait, int rc)
{
    (void)rc;
    advance(CONTAINER_OF(wait, struct read, wait));
}

static void await_log(struct read *read)
{
    read->wait = (struct wait){
        .deadline_ms = runtime_now(read->partition->runtime) + OUTAGE_TIMEOUT_MS,
        .over = log_ready,
        .done = on_wait_end,
    };
    wait_start(read->partition->runtime, &read->wait);
}

static bool caught_up(const struct wait *wait)
{
    return !pause_catching_up(CONTAINER_OF(wait, struct read, wait)->partition->runtime);
}

static void await_catching_up(struct read *read)
{
    read->wait = (struct wait){.deadline_ms = NEVER, .over = caught_up, .done = on_wait_end};
    wait_start(read->partition->runtime, &read->wait);
}

static void read_local(struct read *read)
{
    /* One read can span this many damaged ranges before the leader is tried instead. */
    enum { REPAIRS_MAX = 8 };

    struct client_partition *partition = read->partition;
    struct slice bytes;
    struct damage damage;
    int rc =
        log_read(partition->protocol->log, read->file, read->position, read->size,
                 read->prefetched && !log_prefetching(partition->protocol->log), &bytes, &damage);
    if (rc == 0) {
        deliver(read, bytes);
        return;
    }
    if (rc == -EAGAIN) {
        read->prefetched = true;
        await_log(read);
        return;
    }

    if (read->repair_count++ == 0)
        partition->client->replica_operations->repair_reset_backoff(partition->local->replica);
    if (rc == -EBADMSG && !removed(read))
        partition->client->replica_operations->repair_begin(partition->local->replica, &damage);
    if (partition->client->replica_operations->repair_worth_waiting(partition->local->replica) &&
        read->repair_count <= REPAIRS_MAX)
        await_log(read);
    else if (!read->fetched && !partition->protocol->leader)
        ask(read, MESSAGE_READ, true);
    else
        fail_lacking(read);
}

static void advance_stat(struct read *read, struct size_info info)
{
    info.size_unknown &= !read->last_known;
    bool worth_asking = info.size_unknown ? !read->asked || read->may_ask_again
                                          : !read->asked && !read->partition->probe.unanswered;
    if (!info.fresh && worth_asking) {
        ask(read, MESSAGE_STAT, info.size_unknown);
    } else if (info.size_unknown && !removed(read)) {
        fail_lacking(read);
    } else {
        read->call->size = info.size;
        read->call->mtime_ns = modified_ns(read->partition->client, read->file, info);
        end(read, 0, NULL);
    }
}

static void advance_read(struct read *read, struct size_info info)
{
    const struct client_partition *partition = read->partition;
    bool beyond = !info.fresh && read->position + read->size > info.local_size;
    bool lacking = !partition->protocol->log || info.size_unknown ||
                   info.size > MAX(info.local_size, read->position);

    if (beyond && lacking && !read->fetched)
        ask(read, MESSAGE_READ, true);
    else if (beyond && !read->asked && !partition->probe.unanswered)
        ask(read, partition_in_sync(partition->protocol) ? MESSAGE_STAT : MESSAGE_READ, false);
    else if (read->position < info.local_size)
        read_local(read);
    else if (lacking)
        fail_lacking(read);
    else
        deliver(read, (struct slice){0});
}

static void advance(struct read *read)
{
    struct problem problem;
    if (read->partition->runtime->closing) {
        end(read, -ENOTCONN, NULL);
    } else if (pause_catching_up(read->partition->runtime)) {
        await_catching_up(read);
    } else if (!read->is_stat && !read->partition->local->removed &&
               client_check_rights(read->partition->client, read->partition->protocol->id,
                                   RIGHT_READ, &problem) < 0) {
        end(read, 0, &problem);
    } else if (!read->is_stat && read->handle->stale) {
        problem_set(&problem, -ESTALE,
                    "bytes that this descriptor has read were taken back by an "
                    "unclean election, or are no longer held here");
        problem_remedy(&problem, "open the file again");
        end(read, 0, &problem);
    } else if (!read->handle && removed(read)) {
        end(read, -ESTALE, NULL);
    } else if (read->is_stat) {
        advance_stat(read, size_cache_lookup(read->partition, read->file));
    } else {
        advance_read(read, size_cache_lookup(read->partition, read->file));
    }
}

static void begin(const struct read *model)
{
    local_partition_hold(model->partition->local);
    if (model->handle)
        model->handle->references++;
    advance(memory_copy(model, sizeof *model));
}

void client_stat(struct client *client, uint64_t file, struct call *call)
{
    struct client_partition *partition = client_partition_of_file(client, file);
    if (partition)
        begin(&(struct read){.call = call, .partition = partition, .file = file, .is_stat = true});
    else
        call_finish(call, -ESTALE);
}

void client_stat_for_open(struct client *client, uint64_t file, struct call *call)
{
    struct client_partition *partition = client_partition_of_file(client, file);
    if (!partition || partition_setting(partition->protocol, SETTING_ACKS) != ACKS_LOCAL)
        client_stat(client, file, call);
    else
        begin(&(struct read){.call = call,
                             .partition = partition,
                             .file = file,
                             .is_stat = true,
                             .last_known = true});
}

void client_await_spool(struct client *client, uint64_t file, struct call *call)
{
    const struct meta_file *meta = metadata_file(client->runtime->metadata, file);
    if (meta)
        spool_await(client, meta->partition->id, meta->chain, SPOOL_BRIEFLY, call);
    else
        call_finish(call, -ESTALE);
}

void handle_stat(struct handle *handle, struct call *call)
{
    begin(&(struct read){.call = call,
                         .partition = handle->partition,
                         .handle = handle,
                         .file = handle->file,
                         .is_stat = true});
}

void handle_read(struct handle *handle, uint64_t position, size_t size, struct call *call)
{
    assert(size <= READ_BYTES_MAX);
    begin(&(struct read){
        .call = call,
        .partition = handle->partition,
        .handle = handle,
        .file = handle->file,
        .position = MIN(position, UINT64_MAX / 4),
        .size = size,
    });
}

void client_peek(struct client *client, uint64_t file, uint64_t *size, int64_t *mtime_ns)
{
    const struct client_partition *partition = client_partition_of_file(client, file);
    struct size_info info = partition ? size_cache_lookup(partition, file) : (struct size_info){0};
    *size = info.size;
    *mtime_ns = modified_ns(client, file, info);
}
