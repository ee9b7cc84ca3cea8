#include "replication/client/size_cache.h"

#include "replication/client/client_partition.h"
#include "replication/log/state.h"
#include "replication/metadata/move.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/partition/leader.h"

struct cached_size {
    uint64_t id;
    uint64_t size;
    int64_t time_ms;
    bool answered; /* A leader has given it since the log was last opened or closed. */
    uint32_t slot; /* In the client's `shown_sizes`, or 0. */
    UT_hash_handle hh;
};

static struct cached_size *find(const struct client_partition *partition, uint64_t file)
{
    struct cached_size *entry;
    HASH_FIND(hh, partition->size_cache.files, &file, sizeof file, entry);
    return entry;
}

/* A rotated file is never shown short of the size at which it was rotated, unless a leader says
 * that an election has cut it. */
static void apply_rotated_size(const struct meta_file *file, struct size_info *info)
{
    if (!file || !file->rotated || info->size >= file->rotation.size)
        return;
    if (rotation_chain_intact(file)) {
        info->size = file->rotation.size;
        info->time_ms = file->rotation.time_ms;
        info->fresh = false;
    } else {
        info->size_unknown |= !info->fresh;
    }
}

bool size_cache_surely_in_sync(const struct client_partition *partition)
{
    const struct partition *protocol = partition->protocol;
    const struct leadership *leadership = &protocol->leadership;
    if (protocol->leader || !partition_in_sync(protocol))
        return partition_in_sync(protocol);
    return !nodeset_has(move_outgoing(leadership), protocol->host->self) &&
           !peer_inbox_has_parked(&partition->runtime->peers[leadership->leader].inbox,
                                  protocol->id);
}

struct size_info size_cache_lookup(const struct client_partition *partition, uint64_t file)
{
    const struct partition *protocol = partition->protocol;
    struct size_info info = {.size_unknown = true};
    if (protocol->log) {
        /* An in-sync replica has every committed record. If none of this file's is above its HW,
         * it does not matter how far behind that HW is. */
        struct log_file_state stored = log_file_state(protocol->log, file);
        info.local_size = info.size = stored.size;
        info.time_ms = stored.time_ms;
        info.fresh = size_cache_surely_in_sync(partition) &&
                     (!stored.pending || (protocol->leader && leader_fresh(protocol->leader)));
        info.size_unknown =
            !info.fresh && log_state(protocol->log)->hw < partition->size_cache.unknown_until;
    }

    const struct cached_size *entry = find(partition, file);
    if (entry && entry->size > info.size) {
        info.size = entry->size;
        info.time_ms = entry->time_ms;
        info.fresh = false;
    }
    apply_rotated_size(metadata_file(partition->runtime->metadata, file), &info);
    info.size_unknown &= !(entry && entry->answered);
    assert(info.size >= info.local_size && !(info.fresh && info.size > info.local_size));
    return info;
}

static struct cached_size *remember(struct client_partition *partition, struct shown_size shown)
{
    struct cached_size *entry = find(partition, shown.file);
    if (!entry) {
        entry = memory_zeroed(sizeof *entry);
        entry->id = shown.file;
        HASH_ADD(hh, partition->size_cache.files, id, sizeof entry->id, entry);
    }
    if (shown.size >= entry->size) {
        entry->size = shown.size;
        entry->time_ms = shown.time_ms;
    }
    return entry;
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
    struct size_info info = size_cache_lookup(partition, file);
    if (answer->size <= info.size && !info.size_unknown)
        return;

    struct shown_size shown = {file, answer->size, answer->time_ms,
                               partition->protocol->leadership.unclean_epoch};
    struct cached_size *entry = remember(partition, shown);
    entry->answered = true;

    /* After a restart, a node without a replica knows no size. Only acks=local shows the last. */
    bool stores = partition->local->has_replica ||
                  partition_setting(partition->protocol, SETTING_ACKS) == ACKS_LOCAL;
    if (stores && answer->size > info.size &&
        shown_sizes_write(&partition->client->shown_sizes, &entry->slot, shown) < 0) {
        partition->size_cache.shown_hw = MAX(partition->size_cache.shown_hw, answer->offset);
        store_shown_hw(partition);
    }
}

static void forget_answers(struct size_cache *cache)
{
    for (struct cached_size *entry = cache->files; entry; entry = entry->hh.next)
        entry->answered = false;
}

void size_cache_on_open(struct client_partition *partition)
{
    struct size_cache *cache = &partition->size_cache;
    cache->unknown_until = MAX(cache->unknown_until, log_state(partition->protocol->log)->shown_hw);
    forget_answers(cache);
    store_shown_hw(partition);
}

void size_cache_on_reopening(struct client_partition *partition)
{
    struct size_cache *cache = &partition->size_cache;
    cache->unknown_until = MAX(cache->unknown_until, log_state(partition->protocol->log)->hw);
}

void size_cache_on_close(struct client_partition *partition)
{
    forget_answers(&partition->size_cache);
}

void size_cache_invalidate(struct client_partition *partition)
{
    partition->size_cache.unknown_until = partition->size_cache.shown_hw = SHOWN_HW_UNKNOWN;
    store_shown_hw(partition);
}

/* After an unclean or a recovery election a size that was shown may be too large, or may still be
 * true. Only the leader can say which. */
static void discard_shown_size(struct client_partition *partition, uint64_t file, uint64_t size,
                               uint32_t slot)
{
    if (size > size_cache_lookup(partition, file).local_size)
        size_cache_invalidate(partition);
    shown_sizes_erase(&partition->client->shown_sizes, slot);
}

static bool load_slot(void *context, uint32_t slot, const struct shown_size *shown)
{
    struct client *client = context;
    if (!shown) {
        for (struct client_partition *partition = client_partition_first(client); partition;
             partition = client_partition_next(partition))
            size_cache_invalidate(partition);
        return false;
    }

    struct client_partition *partition = client_partition_of_file(client, shown->file);
    if (!partition || shown->size <= size_cache_lookup(partition, shown->file).size)
        return false;
    if (shown->unclean_epoch != partition->protocol->leadership.unclean_epoch) {
        discard_shown_size(partition, shown->file, shown->size, slot);
        return false;
    }
    struct cached_size *entry = remember(partition, *shown);
    shown_sizes_release(&client->shown_sizes, entry->slot);
    entry->slot = slot;
    return true;
}

void size_cache_load(struct client *client)
{
    shown_sizes_open(&client->shown_sizes, client->runtime->options.disk,
                     client->options.data_directory, load_slot, client);
}

static void forget(struct client_partition *partition, struct cached_size *entry)
{
    HASH_DELETE(hh, partition->size_cache.files, entry);
    shown_sizes_release(&partition->client->shown_sizes, entry->slot);
    free(entry);
}

void size_cache_forget_file(struct client_partition *partition, uint64_t file)
{
    struct cached_size *entry = find(partition, file);
    if (entry)
        forget(partition, entry);
}

void size_cache_forget_all(struct client_partition *partition)
{
    while (partition->size_cache.files)
        forget(partition, partition->size_cache.files);
}

void size_cache_on_unclean_election(struct client_partition *partition)
{
    partition->size_cache.shown_hw = 0;
    if (partition->protocol->log)
        partition->size_cache.unknown_until = log_state(partition->protocol->log)->shown_hw;
    for (const struct cached_size *entry = partition->size_cache.files; entry;
         entry = entry->hh.next)
        discard_shown_size(partition, entry->id, entry->size, entry->slot);
    size_cache_forget_all(partition);
}

void size_cache_step(struct client_partition *partition)
{
    /* An in-sync replica has every committed record. If more than that was shown, an unclean
     * election has taken it back, and it will never arrive. */
    struct log *log = partition->protocol->log;
    if (!partition_in_sync(partition->protocol))
        return;
    const struct log_state *state = log_state(log);
    partition->size_cache.unknown_until = MIN(partition->size_cache.unknown_until, state->leo);
    partition->size_cache.shown_hw = MIN(partition->size_cache.shown_hw, state->leo);
    if (state->shown_hw > state->leo)
        partition->client->replica_operations->set_shown_hw(partition->local->replica, state->leo);
}
