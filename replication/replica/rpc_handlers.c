/* Answers other nodes' requests. None is kept waiting here: what cannot be answered yet is started,
 * and the asker is told to try again. */
#include "replication/replica/rpc_handlers.h"

#include "replication/partition/leader.h"
#include "replication/partition/status_reply.h"
#include "replication/replica/repair.h"
#include "replication/replica/replica.h"

/* Logs that parted more epochs ago than this are not taken to extend one another. */
enum { LOG_INFO_EPOCHS_MAX = 256 };

struct answer {
    struct replica *replica;
    node_id asker;
    const struct request_message *request;
    struct message reply;
    struct buffer payload;
};

/* A repeated request has already sent a worker for cold bytes. */
static bool may_block(const struct answer *answer)
{
    return answer->request->repeated && !log_prefetching(answer->replica->partition->log);
}

static enum error_code judge_read(struct answer *answer, int rc, const struct damage *damage)
{
    if (rc == -EBADMSG)
        repair_begin(answer->replica, damage);
    return rc == 0 ? ERROR_NONE : rc == -EAGAIN ? ERROR_RETRY : ERROR_LACKING;
}

static enum error_code read_bytes(struct answer *answer)
{
    const struct request_message *request = answer->request;
    struct partition *partition = answer->replica->partition;
    if (partition->host->congested(partition, answer->asker))
        return ERROR_RETRY;

    struct damage damage;
    struct slice bytes = {0};
    int rc = log_read(partition->log, request->file, request->position, request->size,
                      may_block(answer), &bytes, &damage);
    if (rc == 0)
        answer->reply.payload = bytes;
    return judge_read(answer, rc, &damage);
}

static enum error_code ask(struct answer *answer)
{
    struct partition *partition = answer->replica->partition;
    if (!metadata_file(partition->host->metadata, answer->request->file))
        return ERROR_NO_FILE;
    struct log_file_state file = log_file_state(partition->log, answer->request->file);
    if (file.pending && !leader_fresh(partition->leader))
        return ERROR_NOT_FRESH;

    answer->reply.reply.offset = log_state(partition->log)->hw;
    answer->reply.reply.size = file.size;
    answer->reply.reply.time_ms = file.time_ms;
    return ERROR_NONE;
}

static enum error_code read_committed(struct answer *answer)
{
    bool mending = repair_promising(answer->replica);
    enum error_code error = ask(answer);
    if (error == ERROR_NONE)
        error = read_bytes(answer);

    /* The asker tries again if a repair was under way, or if new damage moves the lead to a replica
     * that may have the bytes. A round that this very read began does not count, or each try would
     * begin the next. */
    bool again = mending || !replica_log_sound(answer->replica);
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
    if (!partition->host->registered || !replica_log_sound(answer->replica) ||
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
    return judge_read(answer, rc, &damage);
}

static const struct {
    enum error_code (*run)(struct answer *answer);
    bool of_leader;
} handlers[MESSAGE_TYPE_COUNT] = {
    [MESSAGE_STAT] = {ask, true},
    [MESSAGE_READ] = {read_committed, true},
    [MESSAGE_STATUS] = {status, true},
    [MESSAGE_LOG_INFO] = {log_info, false},
    [MESSAGE_COPY_BLOCK] = {copy_block, false},
    [MESSAGE_COPY_ENTRY] = {copy_entry, false},
};

void rpc_handlers_on_request(struct replica *replica, node_id from, const struct message *message)
{
    struct partition *partition = replica->partition;
    struct answer answer = {
        .replica = replica,
        .asker = from,
        .request = &message->request,
        .reply = {.type = MESSAGE_REPLY, .reply = {.id = message->request.id}},
    };

    /* HW goes ahead on the asker's stream, so that it can serve the bytes from its own log. */
    if (partition->leader)
        follower_session_push_hw(partition->leader, from);
    bool wrong_node = handlers[message->type].of_leader &&
                      (!partition->leader || pause_catching_up(replica->runtime));
    answer.reply.reply.error = wrong_node ? ERROR_RETRY : handlers[message->type].run(&answer);

    if (answer.payload.size)
        answer.reply.payload = buffer_slice(&answer.payload);
    partition_send(partition, from, &answer.reply);
    buffer_free(&answer.payload);
}
