/* Answers other nodes' requests. None is kept waiting here: what cannot be answered yet is started,
 * and the asker is told to try again. */
#include "replication/node/internal.h"
#include "replication/partition/leader.h"

/* Logs that parted more epochs ago than this are not taken to extend one another. */
enum { SURVEY_EPOCHS_MAX = 256 };

struct answer {
    struct local *local;
    node_id asker;
    const struct request_message *request;
    struct message reply;
    struct buffer payload;
};

/* A repeated request has already sent a worker for cold bytes. */
static bool may_block(const struct answer *answer)
{
    return answer->request->repeated && !log_warming(answer->local->partition.log);
}

static enum verdict judge_read(struct answer *answer, int rc, const struct damage *damage)
{
    if (rc == -EBADMSG)
        repair_begin(answer->local, damage);
    return rc == 0 ? VERDICT_DONE : rc == -EAGAIN ? VERDICT_RETRY : VERDICT_LACKING;
}

static enum verdict read_bytes(struct answer *answer)
{
    const struct request_message *request = answer->request;
    struct partition *partition = &answer->local->partition;
    if (partition->host->congested(partition, answer->asker))
        return VERDICT_RETRY;

    struct damage damage;
    struct slice bytes = {0};
    int rc = log_read(partition->log, request->file, request->position, request->size,
                      may_block(answer), &bytes, &damage);
    if (rc == 0)
        answer->reply.payload = bytes;
    return judge_read(answer, rc, &damage);
}

static enum verdict ask(struct answer *answer)
{
    struct partition *partition = &answer->local->partition;
    if (!metadata_file(partition->host->metadata, answer->request->file))
        return VERDICT_NO_FILE;
    struct log_file_state file = log_file_state(partition->log, answer->request->file);
    if (file.pending && !leader_fresh(partition->leader))
        return VERDICT_NOT_FRESH;

    answer->reply.reply.offset = log_state(partition->log)->hw;
    answer->reply.reply.size = file.size;
    answer->reply.reply.time_ms = file.time_ms;
    return VERDICT_DONE;
}

static enum verdict read_committed(struct answer *answer)
{
    bool mending = repair_promising(answer->local);
    enum verdict verdict = ask(answer);
    if (verdict == VERDICT_DONE)
        verdict = read_bytes(answer);

    /* The asker tries again if a repair was under way, or if new damage moves the lead to a replica
     * that may have the bytes. A round that this very read began does not count, or each try would
     * begin the next. */
    bool again = mending || !keeper_sound(answer->local);
    return verdict == VERDICT_LACKING && again ? VERDICT_RETRY : verdict;
}

static enum verdict status(struct answer *answer)
{
    sight_encode_status(answer->local, &answer->payload);
    return VERDICT_DONE;
}

static enum verdict survey(struct answer *answer)
{
    struct partition *partition = &answer->local->partition;
    if (!partition->log || answer->local->keeper.broken)
        return VERDICT_LACKING;
    const struct log_state *state = log_state(partition->log);
    partition_flush_to(partition, state->leo);
    if (!partition->host->registered || !keeper_sound(answer->local) ||
        partition->leadership.leader || state->flushed < state->leo || !state->settled)
        return VERDICT_RETRY;

    const struct epoch_cache *epochs = log_epochs(partition->log);
    struct codec codec = codec_encoder(&answer->payload);
    for (size_t i = epochs->count - MIN(epochs->count, SURVEY_EPOCHS_MAX); i < epochs->count; i++) {
        codec_i32(&codec, &epochs->entries[i].epoch);
        codec_i64(&codec, &epochs->entries[i].offset);
    }
    answer->reply.reply.offset = state->leo;
    answer->reply.reply.size = state->hw;
    return VERDICT_DONE;
}

static enum verdict copy_block(struct answer *answer)
{
    struct partition *partition = &answer->local->partition;
    if (!partition->log)
        return VERDICT_LACKING;
    answer->reply.reply.agrees = partition_holds(partition, answer->request->point);
    enum verdict verdict = read_bytes(answer);
    bool whole = answer->reply.payload.size == answer->request->size;
    return verdict == VERDICT_DONE && !whole ? VERDICT_LACKING : verdict;
}

static enum verdict copy_entry(struct answer *answer)
{
    const struct request_message *request = answer->request;
    struct partition *partition = &answer->local->partition;
    if (!partition->log || request->position >= request->point.end ||
        !partition_holds(partition, request->point))
        return VERDICT_LACKING;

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
    enum verdict (*run)(struct answer *answer);
    bool of_leader;
} handlers[MESSAGE_TYPE_COUNT] = {
    [MESSAGE_ASK] = {ask, true},
    [MESSAGE_READ] = {read_committed, true},
    [MESSAGE_STATUS] = {status, true},
    [MESSAGE_SURVEY] = {survey, false},
    [MESSAGE_COPY_BLOCK] = {copy_block, false},
    [MESSAGE_COPY_ENTRY] = {copy_entry, false},
};

void answers_on_request(struct local *local, node_id from, const struct message *message)
{
    struct partition *partition = &local->partition;
    struct answer answer = {
        .local = local,
        .asker = from,
        .request = &message->request,
        .reply = {.type = MESSAGE_REPLY, .reply = {.id = message->request.id}},
    };

    /* HW goes ahead on the asker's stream, so that it can serve the bytes from its own log. */
    if (partition->leader)
        stream_push_hw(partition->leader, from);
    bool wrong_node =
        handlers[message->type].of_leader && (!partition->leader || pause_catching_up(local->node));
    answer.reply.reply.verdict = wrong_node ? VERDICT_RETRY : handlers[message->type].run(&answer);

    if (answer.payload.size)
        answer.reply.payload = buffer_slice(&answer.payload);
    partition_send(partition, from, &answer.reply);
    buffer_free(&answer.payload);
}
