/* What this node knows of a partition beyond its own log. A size that a leader has given is kept,
 * so that it is never followed by a smaller one; bytes are still served only from a validated HW.
 */
#include "replication/client/size_cache.h"

#include "replication/client/client_partition.h"
#include "replication/log/state.h"
#include "replication/metadata/move.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/partition/leader.h"

struct seen_file {
    uint64_t id;
    uint64_t size;
    int64_t time_ms;
    bool answered; /* By a leader, since the log was opened or closed: so it covers any loss. */
    uint32_t slot; /* In the node's `sizes`, or 0. */
    UT_hash_handle hh;
};

static struct seen_file *find(const struct client_partition *partition, uint64_t file)
{
    struct seen_file *seen;
    HASH_FIND(hh, partition->size_cache.files, &file, sizeof file, seen);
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

struct known_size size_cache_lookup(const struct client_partition *partition, uint64_t file)
{
    const struct partition *protocol = partition->protocol;
    struct known_size known = {.size_unknown = true};
    if (protocol->log) {
        /* An in-sync replica has every committed record. If none of this file's is above its HW,
         * it does not matter how far behind that HW is. */
        struct log_file_state own = log_file_state(protocol->log, file);
        known.held = known.size = own.size;
        known.time_ms = own.time_ms;
        known.fresh = surely_in_sync(protocol) &&
                      (!own.pending || (protocol->leader && leader_fresh(protocol->leader)));
        known.size_unknown =
            !known.fresh && log_state(protocol->log)->hw < partition->size_cache.unknown_until;
    }

    const struct seen_file *seen = find(partition, file);
    if (seen && seen->size > known.size) {
        known.size = seen->size;
        known.time_ms = seen->time_ms;
        known.fresh = false;
    }
    heed_rotation(metadata_file(partition->runtime->metadata, file), &known);
    known.size_unknown &= !(seen && seen->answered);
    return known;
}

static struct seen_file *remember(struct client_partition *partition, struct shown_size shown)
{
    struct seen_file *seen = find(partition, shown.file);
    if (!seen) {
        seen = memory_zeroed(sizeof *seen);
        seen->id = shown.file;
        HASH_ADD(hh, partition->size_cache.files, id, sizeof seen->id, seen);
    }
    if (shown.size >= seen->size) {
        seen->size = shown.size;
        seen->time_ms = shown.time_ms;
    }
    return seen;
}

static void store_shown_hw(struct client_partition *partition)
{
    struct log *log = partition->protocol->log;
    if (log && partition->size_cache.shown_hw > log_state(log)->shown_hw)
        partition->client->replica_operations->set_shown_hw(partition->local->replica,
                                                            partition->size_cache.shown_hw);
}

void size_cache_on_answer(struct client_partition *partition, uint64_t file,
                          const struct reply_message *answer)
{
    struct known_size known = size_cache_lookup(partition, file);
    if (answer->size <= known.size && !known.size_unknown)
        return;

    struct shown_size shown = {file, answer->size, answer->time_ms,
                               partition->protocol->leadership.unclean_epoch};
    struct seen_file *seen = remember(partition, shown);
    seen->answered = true;

    /* A node without a replica starts blind in any case. */
    if (partition->local->has_replica && answer->size > known.size &&
        sizes_write(&partition->client->sizes, &seen->slot, shown) < 0) {
        partition->size_cache.shown_hw = MAX(partition->size_cache.shown_hw, answer->offset);
        store_shown_hw(partition);
    }
}

static void forget_answers(struct size_cache *known)
{
    for (struct seen_file *seen = known->files; seen; seen = seen->hh.next)
        seen->answered = false;
}

void size_cache_on_open(struct client_partition *partition)
{
    struct size_cache *known = &partition->size_cache;
    known->unknown_until = MAX(known->unknown_until, log_state(partition->protocol->log)->shown_hw);
    forget_answers(known);
    store_shown_hw(partition);
}

void size_cache_on_reopening(struct client_partition *partition)
{
    struct size_cache *known = &partition->size_cache;
    known->unknown_until = MAX(known->unknown_until, log_state(partition->protocol->log)->hw);
}

void size_cache_on_close(struct client_partition *partition)
{
    forget_answers(&partition->size_cache);
}

void size_cache_lose(struct client_partition *partition)
{
    partition->size_cache.unknown_until = partition->size_cache.shown_hw = SHOWN_HW_UNKNOWN;
    store_shown_hw(partition);
}

/* After an unclean or a recovery election a size that was shown may be too large, or may still be
 * true. Only the leader can say which. */
static void doubt(struct client_partition *partition, uint64_t file, uint64_t size, uint32_t slot)
{
    if (size > size_cache_lookup(partition, file).held)
        size_cache_lose(partition);
    sizes_erase(&partition->client->sizes, slot);
}

static bool recall(void *context, uint32_t slot, const struct shown_size *shown)
{
    struct client *client = context;
    if (!shown) {
        for (struct client_partition *partition = client_partition_first(client); partition;
             partition = client_partition_next(partition))
            size_cache_lose(partition);
        return false;
    }

    struct client_partition *partition = client_partition_of_file(client, shown->file);
    if (!partition || shown->size <= size_cache_lookup(partition, shown->file).size)
        return false;
    if (shown->unclean_epoch != partition->protocol->leadership.unclean_epoch) {
        doubt(partition, shown->file, shown->size, slot);
        return false;
    }
    struct seen_file *seen = remember(partition, *shown);
    sizes_release(&client->sizes, seen->slot);
    seen->slot = slot;
    return true;
}

void size_cache_recall(struct client *client)
{
    sizes_open(&client->sizes, client->runtime->options.disk, client->options.data_directory,
               recall, client);
}

static void forget(struct client_partition *partition, struct seen_file *seen)
{
    HASH_DELETE(hh, partition->size_cache.files, seen);
    sizes_release(&partition->client->sizes, seen->slot);
    free(seen);
}

void size_cache_forget_file(struct client_partition *partition, uint64_t file)
{
    struct seen_file *seen = find(partition, file);
    if (seen)
        forget(partition, seen);
}

void size_cache_forget_all(struct client_partition *partition)
{
    while (partition->size_cache.files)
        forget(partition, partition->size_cache.files);
}

void size_cache_on_recovery(struct client_partition *partition)
{
    partition->size_cache.shown_hw = 0;
    if (partition->protocol->log)
        partition->size_cache.unknown_until = log_state(partition->protocol->log)->shown_hw;
    for (const struct seen_file *seen = partition->size_cache.files; seen; seen = seen->hh.next)
        doubt(partition, seen->id, seen->size, seen->slot);
    size_cache_forget_all(partition);
}

void size_cache_step(struct client_partition *partition)
{
    /* What an in-sync replica lacks was taken back, so nothing beyond its log is awaited. */
    struct log *log = partition->protocol->log;
    if (!partition_in_sync(partition->protocol))
        return;
    const struct log_state *state = log_state(log);
    partition->size_cache.unknown_until = MIN(partition->size_cache.unknown_until, state->leo);
    partition->size_cache.shown_hw = MIN(partition->size_cache.shown_hw, state->leo);
    if (state->shown_hw > state->leo)
        partition->client->replica_operations->set_shown_hw(partition->local->replica, state->leo);
}
