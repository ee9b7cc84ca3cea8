/* What this node knows of a partition beyond its own log. A size that a leader has given is kept,
 * so that it is never followed by a smaller one; bytes are still served only from a validated HW.
 */
#include "replication/node/internal.h"
#include "replication/partition/leader.h"

struct seen_file {
    uint64_t id;
    uint64_t size;
    int64_t time_ms;
    UT_hash_handle hh;
};

static struct seen_file *find(const struct local *local, uint64_t file)
{
    struct seen_file *seen;
    HASH_FIND(hh, local->sight.files, &file, sizeof file, seen);
    return seen;
}

struct file_sight sight_of(const struct local *local, uint64_t file)
{
    const struct partition *partition = &local->partition;
    struct file_sight sight = {.blind = true};
    if (partition->log) {
        /* An in-sync replica has every committed record. If none of this file's is above its HW,
         * it does not matter how far behind that HW is. */
        struct log_file_state own = log_file_state(partition->log, file);
        sight.held = sight.size = own.size;
        sight.time_ms = own.time_ms;
        sight.fresh = partition_in_sync(partition) &&
                      (!own.pending || (partition->leader && leader_fresh(partition->leader)));
        sight.blind = !sight.fresh && log_state(partition->log)->hw < local->sight.blind_until;
    }

    const struct seen_file *seen = find(local, file);
    if (seen && seen->size > sight.size) {
        sight.size = seen->size;
        sight.time_ms = seen->time_ms;
        sight.fresh = false;
    }
    sight.blind &= !seen;
    return sight;
}

void sight_on_answer(struct local *local, uint64_t file, const struct reply_message *answer)
{
    struct file_sight sight = sight_of(local, file);
    if (answer->size <= sight.size && !sight.blind)
        return;

    struct seen_file *seen = find(local, file);
    if (!seen) {
        seen = memory_zeroed(sizeof *seen);
        seen->id = file;
        HASH_ADD(hh, local->sight.files, id, sizeof seen->id, seen);
    }
    seen->size = answer->size;
    seen->time_ms = answer->time_ms;

    if (answer->size > sight.held) {
        local->sight.horizon = MAX(local->sight.horizon, answer->offset);
        sight_store_horizon(local);
    }
}

void sight_store_horizon(struct local *local)
{
    struct log *log = local->partition.log;
    if (log && local->sight.horizon > log_state(log)->horizon)
        log_set_horizon(log, local->sight.horizon);
}

static void forget(struct local *local, struct seen_file *seen)
{
    HASH_DELETE(hh, local->sight.files, seen);
    free(seen);
}

void sight_forget_file(struct local *local, uint64_t file)
{
    struct seen_file *seen = find(local, file);
    if (seen)
        forget(local, seen);
}

void sight_forget_all(struct local *local)
{
    while (local->sight.files)
        forget(local, local->sight.files);
    local->sight.horizon = 0;
    if (local->partition.log)
        local->sight.blind_until = log_state(local->partition.log)->horizon;
}

void sight_step(struct local *local)
{
    /* What an in-sync replica lacks was taken back, so nothing beyond its log is awaited. */
    struct log *log = local->partition.log;
    if (!partition_in_sync(&local->partition))
        return;
    const struct log_state *state = log_state(log);
    local->sight.blind_until = MIN(local->sight.blind_until, state->leo);
    local->sight.horizon = MIN(local->sight.horizon, state->leo);
    if (state->horizon > state->leo)
        log_set_horizon(log, state->leo);
}

static void code_status(struct codec *codec, struct leader_status *status)
{
    codec_node(codec, &status->leader);
    codec_u64(codec, &status->leo);
    codec_u64(codec, &status->hw);
    codec_small(codec, &status->replica_count, REPLICAS_MAX);
    for (uint32_t i = 0; i < status->replica_count; i++) {
        codec_node(codec, &status->replicas[i].node);
        codec_bool(codec, &status->replicas[i].known);
        codec_u64(codec, &status->replicas[i].leo);
        codec_u64(codec, &status->replicas[i].lag_ms);
    }
}

void sight_encode_status(const struct leader_status *status, struct buffer *payload)
{
    struct codec codec = codec_encoder(payload);
    code_status(&codec, (struct leader_status *)status);
}

void sight_on_status(struct local *local, struct slice payload)
{
    struct leader_status status = {0};
    struct codec codec = codec_decoder(payload);
    code_status(&codec, &status);
    if (codec_complete(&codec)) {
        free(local->sight.leader);
        local->sight.leader = memory_copy(&status, sizeof status);
    }
}

static void on_probe_end(struct request *request, const struct message *reply)
{
    (void)reply;
    request->local->sight.unanswered = false;
}

void sight_on_silence(struct local *local)
{
    struct sight *sight = &local->sight;
    if (sight->unanswered || local->removed || local->node->closing)
        return;
    sight->unanswered = true;
    sight->probe = (struct request){
        .local = local,
        .message = {.type = MESSAGE_STATUS, .request = {0}},
        .deadline_ms = NEVER,
        .patience_ms = NEVER,
        .done = on_probe_end,
    };
    request_start(&sight->probe);
}

void sight_on_hope(struct local *local)
{
    if (local->sight.unanswered)
        request_cancel(&local->sight.probe);
    local->sight.unanswered = false;
}
