/* What this node knows of a partition beyond its own log. A size that a leader has given is kept,
 * so that it is never followed by a smaller one; bytes are still served only from a validated HW.
 */
#include "replication/client/cursors/lag.h"
#include "replication/metadata/move.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/node/internal.h"
#include "replication/partition/leader.h"

struct seen_file {
    uint64_t id;
    uint64_t size;
    int64_t time_ms;
    bool answered; /* By a leader, since the log was opened or closed: so it covers any loss. */
    uint32_t slot; /* In the node's `sizes`, or 0. */
    UT_hash_handle hh;
};

static struct seen_file *find(const struct local *local, uint64_t file)
{
    struct seen_file *seen;
    HASH_FIND(hh, local->sight.files, &file, sizeof file, seen);
    return seen;
}

/* A rotated file is never shown short of the size at which it was rotated, unless a leader says
 * that an election has cut it. */
static void heed_rotation(const struct meta_file *file, struct file_sight *sight)
{
    if (!file || !file->rotated || sight->size >= file->rotation.size)
        return;
    if (lineage_intact(file)) {
        sight->size = file->rotation.size;
        sight->time_ms = file->rotation.time_ms;
        sight->fresh = false;
    } else {
        sight->blind |= !sight->fresh;
    }
}

/* A follower that a move is to drop may be out of the ISR before it hears of that. */
static bool surely_in_sync(const struct partition *partition)
{
    return partition_in_sync(partition) &&
           (partition->leader ||
            !nodeset_has(move_outgoing(&partition->leadership), partition->host->self));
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
        sight.fresh = surely_in_sync(partition) &&
                      (!own.pending || (partition->leader && leader_fresh(partition->leader)));
        sight.blind = !sight.fresh && log_state(partition->log)->hw < local->sight.blind_until;
    }

    const struct seen_file *seen = find(local, file);
    if (seen && seen->size > sight.size) {
        sight.size = seen->size;
        sight.time_ms = seen->time_ms;
        sight.fresh = false;
    }
    heed_rotation(metadata_file(local->node->metadata, file), &sight);
    sight.blind &= !(seen && seen->answered);
    return sight;
}

static struct seen_file *remember(struct local *local, struct shown_size shown)
{
    struct seen_file *seen = find(local, shown.file);
    if (!seen) {
        seen = memory_zeroed(sizeof *seen);
        seen->id = shown.file;
        HASH_ADD(hh, local->sight.files, id, sizeof seen->id, seen);
    }
    if (shown.size >= seen->size) {
        seen->size = shown.size;
        seen->time_ms = shown.time_ms;
    }
    return seen;
}

static void store_horizon(struct local *local)
{
    struct log *log = local->partition.log;
    if (log && local->sight.horizon > log_state(log)->horizon)
        log_set_horizon(log, local->sight.horizon);
}

void sight_on_answer(struct local *local, uint64_t file, const struct reply_message *answer)
{
    struct file_sight sight = sight_of(local, file);
    if (answer->size <= sight.size && !sight.blind)
        return;

    struct shown_size shown = {file, answer->size, answer->time_ms,
                               local->partition.leadership.unclean_epoch};
    struct seen_file *seen = remember(local, shown);
    seen->answered = true;

    /* A node without a replica starts blind in any case. */
    if (local->replica && answer->size > sight.size &&
        sizes_write(&local->node->sizes, &seen->slot, shown) < 0) {
        local->sight.horizon = MAX(local->sight.horizon, answer->offset);
        store_horizon(local);
    }
}

static void forget_answers(struct sight *sight)
{
    for (struct seen_file *seen = sight->files; seen; seen = seen->hh.next)
        seen->answered = false;
}

void sight_on_open(struct local *local)
{
    struct sight *sight = &local->sight;
    sight->blind_until = MAX(sight->blind_until, log_state(local->partition.log)->horizon);
    forget_answers(sight);
    store_horizon(local);
}

void sight_on_close(struct local *local)
{
    forget_answers(&local->sight);
}

void sight_lose(struct local *local)
{
    local->sight.blind_until = local->sight.horizon = HORIZON_UNKNOWN;
    store_horizon(local);
}

/* After an unclean or a recovery election a size that was shown may be too large, or may still be
 * true. Only the leader can say which. */
static void doubt(struct local *local, uint64_t file, uint64_t size, uint32_t slot)
{
    if (size > sight_of(local, file).held)
        sight_lose(local);
    sizes_erase(&local->node->sizes, slot);
}

static bool recall(void *context, uint32_t slot, const struct shown_size *shown)
{
    struct node *node = context;
    if (!shown) {
        for (struct local *local = node->locals; local; local = local->hh.next)
            sight_lose(local);
        return false;
    }

    struct local *local = local_of_file(node, shown->file);
    if (!local || shown->size <= sight_of(local, shown->file).size)
        return false;
    if (shown->unclean_epoch != local->partition.leadership.unclean_epoch) {
        doubt(local, shown->file, shown->size, slot);
        return false;
    }
    struct seen_file *seen = remember(local, *shown);
    sizes_release(&node->sizes, seen->slot);
    seen->slot = slot;
    return true;
}

void sight_recall(struct node *node)
{
    sizes_open(&node->sizes, node->options.disk, node->storage.directory, recall, node);
}

static void forget(struct local *local, struct seen_file *seen)
{
    HASH_DELETE(hh, local->sight.files, seen);
    sizes_release(&local->node->sizes, seen->slot);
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
}

void sight_on_revival(struct local *local)
{
    local->sight.horizon = 0;
    if (local->partition.log)
        local->sight.blind_until = log_state(local->partition.log)->horizon;
    for (const struct seen_file *seen = local->sight.files; seen; seen = seen->hh.next)
        doubt(local, seen->id, seen->size, seen->slot);
    sight_forget_all(local);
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
    codec_small(codec, &status->replica_count, ASSIGNED_MAX);
    for (uint32_t i = 0; i < status->replica_count; i++) {
        codec_node(codec, &status->replicas[i].node);
        codec_bool(codec, &status->replicas[i].known);
        codec_u64(codec, &status->replicas[i].leo);
        codec_u64(codec, &status->replicas[i].lag_ms);
    }
}

void sight_encode_status(const struct local *local, struct buffer *payload)
{
    struct leader_status status;
    leader_status(local->partition.leader, &status);
    struct codec codec = codec_encoder(payload);
    code_status(&codec, &status);
    lag_encode_ends(&codec, local);
}

void sight_on_status(struct local *local, struct slice payload)
{
    struct leader_status status = {0};
    struct codec codec = codec_decoder(payload);
    code_status(&codec, &status);
    lag_decode_ends(&codec, local);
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
