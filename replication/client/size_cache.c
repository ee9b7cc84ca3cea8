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
    HASH_FIND(hh, local->size_cache.files, &file, sizeof file, seen);
    return seen;
}

/* A rotated file is never shown short of the size at which it was rotated, unless a leader says
 * that an election has cut it. */
static void heed_rotation(const struct meta_file *file, struct known_size *known)
{
    if (!file || !file->rotated || known->size >= file->rotation.size)
        return;
    if (rotation_chain_intact(file)) {
        known->size = file->rotation.size;
        known->time_ms = file->rotation.time_ms;
        known->fresh = false;
    } else {
        known->size_unknown |= !known->fresh;
    }
}

/* A follower that a move is to drop may be out of the ISR before it hears of that. */
static bool surely_in_sync(const struct partition *partition)
{
    return partition_in_sync(partition) &&
           (partition->leader ||
            !nodeset_has(move_outgoing(&partition->leadership), partition->host->self));
}

struct known_size size_cache_lookup(const struct local *local, uint64_t file)
{
    const struct partition *partition = &local->partition;
    struct known_size known = {.size_unknown = true};
    if (partition->log) {
        /* An in-sync replica has every committed record. If none of this file's is above its HW,
         * it does not matter how far behind that HW is. */
        struct log_file_state own = log_file_state(partition->log, file);
        known.held = known.size = own.size;
        known.time_ms = own.time_ms;
        known.fresh = surely_in_sync(partition) &&
                      (!own.pending || (partition->leader && leader_fresh(partition->leader)));
        known.size_unknown =
            !known.fresh && log_state(partition->log)->hw < local->size_cache.unknown_until;
    }

    const struct seen_file *seen = find(local, file);
    if (seen && seen->size > known.size) {
        known.size = seen->size;
        known.time_ms = seen->time_ms;
        known.fresh = false;
    }
    heed_rotation(metadata_file(local->node->metadata, file), &known);
    known.size_unknown &= !(seen && seen->answered);
    return known;
}

static struct seen_file *remember(struct local *local, struct shown_size shown)
{
    struct seen_file *seen = find(local, shown.file);
    if (!seen) {
        seen = memory_zeroed(sizeof *seen);
        seen->id = shown.file;
        HASH_ADD(hh, local->size_cache.files, id, sizeof seen->id, seen);
    }
    if (shown.size >= seen->size) {
        seen->size = shown.size;
        seen->time_ms = shown.time_ms;
    }
    return seen;
}

static void store_shown_hw(struct local *local)
{
    struct log *log = local->partition.log;
    if (log && local->size_cache.shown_hw > log_state(log)->shown_hw)
        log_set_shown_hw(log, local->size_cache.shown_hw);
}

void size_cache_on_answer(struct local *local, uint64_t file, const struct reply_message *answer)
{
    struct known_size known = size_cache_lookup(local, file);
    if (answer->size <= known.size && !known.size_unknown)
        return;

    struct shown_size shown = {file, answer->size, answer->time_ms,
                               local->partition.leadership.unclean_epoch};
    struct seen_file *seen = remember(local, shown);
    seen->answered = true;

    /* A node without a replica starts blind in any case. */
    if (local->replica && answer->size > known.size &&
        sizes_write(&local->node->sizes, &seen->slot, shown) < 0) {
        local->size_cache.shown_hw = MAX(local->size_cache.shown_hw, answer->offset);
        store_shown_hw(local);
    }
}

static void forget_answers(struct size_cache *known)
{
    for (struct seen_file *seen = known->files; seen; seen = seen->hh.next)
        seen->answered = false;
}

void size_cache_on_open(struct local *local)
{
    struct size_cache *known = &local->size_cache;
    known->unknown_until = MAX(known->unknown_until, log_state(local->partition.log)->shown_hw);
    forget_answers(known);
    store_shown_hw(local);
}

void size_cache_on_close(struct local *local)
{
    forget_answers(&local->size_cache);
}

void size_cache_lose(struct local *local)
{
    local->size_cache.unknown_until = local->size_cache.shown_hw = SHOWN_HW_UNKNOWN;
    store_shown_hw(local);
}

/* After an unclean or a recovery election a size that was shown may be too large, or may still be
 * true. Only the leader can say which. */
static void doubt(struct local *local, uint64_t file, uint64_t size, uint32_t slot)
{
    if (size > size_cache_lookup(local, file).held)
        size_cache_lose(local);
    sizes_erase(&local->node->sizes, slot);
}

static bool recall(void *context, uint32_t slot, const struct shown_size *shown)
{
    struct node *node = context;
    if (!shown) {
        for (struct local *local = node->locals; local; local = local->hh.next)
            size_cache_lose(local);
        return false;
    }

    struct local *local = local_of_file(node, shown->file);
    if (!local || shown->size <= size_cache_lookup(local, shown->file).size)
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

void size_cache_recall(struct node *node)
{
    sizes_open(&node->sizes, node->options.disk, node->storage.directory, recall, node);
}

static void forget(struct local *local, struct seen_file *seen)
{
    HASH_DELETE(hh, local->size_cache.files, seen);
    sizes_release(&local->node->sizes, seen->slot);
    free(seen);
}

void size_cache_forget_file(struct local *local, uint64_t file)
{
    struct seen_file *seen = find(local, file);
    if (seen)
        forget(local, seen);
}

void size_cache_forget_all(struct local *local)
{
    while (local->size_cache.files)
        forget(local, local->size_cache.files);
}

void size_cache_on_recovery(struct local *local)
{
    local->size_cache.shown_hw = 0;
    if (local->partition.log)
        local->size_cache.unknown_until = log_state(local->partition.log)->shown_hw;
    for (const struct seen_file *seen = local->size_cache.files; seen; seen = seen->hh.next)
        doubt(local, seen->id, seen->size, seen->slot);
    size_cache_forget_all(local);
}

void size_cache_step(struct local *local)
{
    /* What an in-sync replica lacks was taken back, so nothing beyond its log is awaited. */
    struct log *log = local->partition.log;
    if (!partition_in_sync(&local->partition))
        return;
    const struct log_state *state = log_state(log);
    local->size_cache.unknown_until = MIN(local->size_cache.unknown_until, state->leo);
    local->size_cache.shown_hw = MIN(local->size_cache.shown_hw, state->leo);
    if (state->shown_hw > state->leo)
        log_set_shown_hw(log, state->leo);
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

void leader_status_encode(const struct local *local, struct buffer *payload)
{
    struct leader_status status;
    leader_status(local->partition.leader, &status);
    struct codec codec = codec_encoder(payload);
    code_status(&codec, &status);
    lag_encode_ends(&codec, local);
}

void size_cache_on_status(struct local *local, struct slice payload)
{
    struct leader_status status = {0};
    struct codec codec = codec_decoder(payload);
    code_status(&codec, &status);
    lag_decode_ends(&codec, local);
    if (codec_complete(&codec)) {
        free(local->size_cache.leader);
        local->size_cache.leader = memory_copy(&status, sizeof status);
    }
}

static void on_probe_end(struct rpc *request, const struct message *reply)
{
    (void)reply;
    request->local->size_cache.unanswered = false;
}

void leader_probe_start(struct local *local)
{
    struct size_cache *known = &local->size_cache;
    if (known->unanswered || local->removed || local->node->closing)
        return;
    known->unanswered = true;
    known->probe = (struct rpc){
        .local = local,
        .message = {.type = MESSAGE_STATUS, .request = {0}},
        .deadline_ms = NEVER,
        .outage_timeout_ms = NEVER,
        .done = on_probe_end,
    };
    rpc_start(&known->probe);
}

void leader_probe_cancel(struct local *local)
{
    if (local->size_cache.unanswered)
        rpc_cancel(&local->size_cache.probe);
    local->size_cache.unanswered = false;
}
