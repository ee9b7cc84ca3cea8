/* No request is kept waiting here. If one needs slow work, such as a read from the disk or a flush,
 * the handler starts that and replies ERROR_RETRY. */
#include "replication/replica/rpc_handlers.h"

#include "replication/partition/leader.h"
#include "replication/partition/status_reply.h"
#include "replication/replica/repair.h"
#include "replication/replica/replica.h"

/* A reply to LOG_INFO lists only the latest epochs. So a log whose end lies further back than this
 * in another's history does not count as a prefix of it. */
enum { LOG_INFO_EPOCHS_MAX = 256 };

struct answer {
    struct replica *replica;
    const struct request_message *request;
    struct message reply;
    struct buffer payload;
};

/* Whether a read may wait for the disk on the loop. It may if the first try had a worker prefetch
 * the bytes, and that has ended: they are then almost surely cached. */
static bool may_block(const struct answer *answer)
{
    return answer->request->repeated && !log_prefetching(answer->replica->partition->log);
}

static enum error_code read_error(struct answer *answer, int rc, const struct damage *damage)
{
    if (rc == -EBADMSG)
        repair_begin(answer->replica, damage);
    return rc == 0 ? ERROR_NONE : rc == -EAGAIN ? ERROR_RETRY : ERROR_LACKING;
}

static enum error_code read_bytes(struct answer *answer)
{
    const struct request_message *request = answer->request;
    struct partition *partition = answer->replica->partition;
    struct damage damage;
    struct slice bytes = {0};
    int rc = log_read(partition->log, request->file, request->position, request->size,
                      may_block(answer), &bytes, &damage);
    if (rc == 0)
        answer->reply.payload = bytes;
    return read_error(answer, rc, &damage);
}

enum error_code rpc_handlers_not_fresh(const struct replica *replica)
{
    const struct partition *partition = replica->partition;
    uint64_t outage_timeout_ms =
        OUTAGE_TIMEOUT_MS + 2 * (uint64_t)partition->host->disk_allowance_ms;
    uint64_t saturated_ms = partition_saturated_ms(partition);
    bool soon = saturated_ms && partition_now(partition) < saturated_ms + outage_timeout_ms;
    bool can_commit = nodeset_count(partition->leadership.isr) >= partition->min_isr;
    return soon && can_commit ? ERROR_FRESH_SOON : ERROR_NOT_FRESH;
}

static enum error_code stat_file(struct answer *answer)
{
    struct partition *partition = answer->replica->partition;
    if (!metadata_file(partition->host->metadata, answer->request->file))
        return ERROR_NO_FILE;
    struct log_file_state file = log_file_state(partition->log, answer->request->file);
    if (file.pending && !leader_fresh(partition->leader))
        return rpc_handlers_not_fresh(answer->replica);

    answer->reply.reply.offset = log_state(partition->log)->hw;
    answer->reply.reply.size = file.size;
    answer->reply.reply.time_ms = file.time_ms;
    return ERROR_NONE;
}

static enum error_code read_committed(struct answer *answer)
{
    bool repairing = repair_worth_waiting(answer->replica);
    enum error_code error = stat_file(answer);
    if (error == ERROR_NONE)
        error = read_bytes(answer);

    /* The requester tries again if a repair was under way, or if new damage moves the lead to a
     * replica that may have the bytes. A round of repair that this very read began does not count,
     * or each try would begin the next. */
    bool again = repairing || !replica_log_healthy(answer->replica);
    return error == ERROR_LACKING && again ? ERROR_RETRY : error;
}

static enum error_code status(struct answer *answer)
{
    status_reply_encode(answer->replica->partition, &answer->payload);
    return ERROR_NONE;
}

static enum error_code log_info(struct answer *answer)
{
    struct partition *partition = answer->replica->partition;
    if (!partition->log || answer->replica->replica_log.broken)
        return ERROR_LACKING;
    const struct log_state *state = log_state(partition->log);
    partition_flush_to(partition, state->leo);
    if (!partition->host->registered || !replica_log_healthy(answer->replica) ||
        partition->leadership.leader || state->flushed < state->leo || !state->appendable)
        return ERROR_RETRY;

    const struct epoch_cache *epochs = log_epochs(partition->log);
    struct codec codec = codec_encoder(&answer->payload);
    for (size_t i = epochs->count - MIN(epochs->count, LOG_INFO_EPOCHS_MAX); i < epochs->count;
         i++) {
        codec_i32(&codec, &epochs->entries[i].epoch);
        codec_i64(&codec, &epochs->entries[i].offset);
    }
    answer->reply.reply.offset = state->leo;
    answer->reply.reply.size = state->hw;
    return ERROR_NONE;
}

static enum error_code copy_block(struct answer *answer)
{
    struct partition *partition = answer->replica->partition;
    if (!partition->log)
        return ERROR_LACKING;
    answer->reply.reply.agrees = partition_holds(partition, answer->request->point);
    enum error_code error = read_bytes(answer);
    bool whole = answer->reply.payload.size == answer->request->size;
    return error == ERROR_NONE && !whole ? ERROR_LACKING : error;
}

static enum error_code copy_entry(struct answer *answer)
{
    const struct request_message *request = answer->request;
    struct partition *partition = answer->replica->partition;
    if (!partition->log || request->position >= request->point.end ||
        !partition_holds(partition, request->point))
        return ERROR_LACKING;

    struct batch batch;
    struct damage damage;
    int rc = log_copy_entry(partition->log, request->position, may_block(answer), &batch, &damage);
    if (rc == 0) {
        struct codec codec = codec_encoder(&answer->payload);
        message_code_batch(&codec, &batch);
    }
    return read_error(answer, rc, &damage);
}

static const struct {
    enum error_code (*run)(struct answer *answer);
    bool leader_only;
} handlers[MESSAGE_TYPE_COUNT] = {
    [MESSAGE_STAT] = {stat_file, true},         [MESSAGE_READ] = {read_committed, true},
    [MESSAGE_STATUS] = {status, true},          [MESSAGE_LOG_INFO] = {log_info, false},
    [MESSAGE_COPY_BLOCK] = {copy_block, false}, [MESSAGE_COPY_ENTRY] = {copy_entry, false},
};

void rpc_handlers_on_request(struct replica *replica, node_id from, const struct message *message)
{
    struct partition *partition = replica->partition;
    assert(handlers[message->type].run);
    struct answer answer = {
        .replica = replica,
        .request = &message->request,
        .reply = {.type = MESSAGE_REPLY, .reply = {.id = message->request.id}},
    };

    /* HW is sent first, so that a follower that asked can read the bytes from its own log. */
    if (partition->leader)
        follower_session_push_hw(partition->leader, from);
    bool wrong_node = handlers[message->type].leader_only &&
                      (!partition->leader || pause_catching_up(replica->runtime));
    answer.reply.reply.error = wrong_node ? ERROR_RETRY : handlers[message->type].run(&answer);

    if (answer.payload.size)
        answer.reply.payload = buffer_slice(&answer.payload);
    partition_send(partition, from, &answer.reply);
    buffer_free(&answer.payload);
}
