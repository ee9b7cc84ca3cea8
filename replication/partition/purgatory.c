#include "replication/partition/purgatory.h"

#include <utlist.h>

#include "replication/metadata/cursor_files.h"
#include "replication/partition/fetch_local.h"

struct purgatory_key {
    struct multimap_entry entry;
    struct fetch_waiter *waiter;
};

void purgatory_add(struct fetch_waiter *waiter, struct fetch_waiter **awake,
                   struct local_fetch *local_fetch)
{
    *waiter = (struct fetch_waiter){.awake = awake, .local_fetch = local_fetch};
    DL_APPEND(*awake, waiter);
}

void purgatory_remove(struct partition *partition, struct fetch_waiter *waiter)
{
    struct purgatory *purgatory = &partition->purgatory;
    struct fetch_waiter **list = purgatory_holds(waiter) ? &purgatory->parked : waiter->awake;
    DL_DELETE(*list, waiter);
    for (size_t i = 0; i < waiter->key_count; i++)
        multimap_remove(&purgatory->keys, &waiter->keys[i].entry);
    free(waiter->keys);
    waiter->keys = NULL;
    waiter->key_count = 0;
}

static void add_key(struct purgatory *purgatory, struct fetch_waiter *waiter, uint64_t id)
{
    struct purgatory_key *key = &waiter->keys[waiter->key_count++];
    key->waiter = waiter;
    multimap_add(&purgatory->keys, &key->entry, id);
}

void purgatory_park(struct partition *partition, struct fetch_waiter *waiter)
{
    struct purgatory *purgatory = &partition->purgatory;
    const struct fetch_request *fetch = &waiter->local_fetch->fetch;
    assert(!purgatory_holds(waiter) && fetch_request_waits(fetch));
    if (partition->log && !fetch_local_past_end(partition, fetch->filter, fetch->from.end))
        return;

    purgatory_review(partition);
    DL_DELETE(*waiter->awake, waiter);
    DL_APPEND(purgatory->parked, waiter);
    const struct meta_cursor *cursor =
        cursor_table_find(partition->host->metadata, fetch->filter.cursor);
    size_t source_count = cursor ? cursor_source_count(cursor) : 0;
    waiter->keys = memory_zeroed((1 + source_count) * sizeof *waiter->keys);
    add_key(purgatory, waiter, cursor ? cursor->id : fetch->filter.id);
    for (size_t i = 0; i < source_count; i++)
        add_key(purgatory, waiter, cursor_source_at(cursor, i)->chain);
}

/* Saves the fetch a walk over all that the other files have been given meanwhile. */
static void skip_ahead(const struct partition *partition, struct log_point *from)
{
    struct log_point hw = partition->purgatory.hw;
    if (partition->log && from->end < hw.end && hw.end <= log_state(partition->log)->hw &&
        partition_holds(partition, *from) && partition_holds(partition, hw))
        *from = hw;
}

void purgatory_wake(struct partition *partition, struct fetch_waiter *waiter)
{
    if (!purgatory_holds(waiter))
        return;
    purgatory_remove(partition, waiter);
    DL_APPEND(*waiter->awake, waiter);
    skip_ahead(partition, &waiter->local_fetch->fetch.from);
    partition->host->wake(partition);
}

void purgatory_wake_key(struct partition *partition, uint64_t key)
{
    for (struct multimap_entry *entry; (entry = multimap_first(&partition->purgatory.keys, key));)
        purgatory_wake(partition, CONTAINER_OF(entry, struct purgatory_key, entry)->waiter);
}

void purgatory_wake_all(struct partition *partition)
{
    while (partition->purgatory.parked)
        purgatory_wake(partition, partition->purgatory.parked);
}

void purgatory_on_store(struct partition *partition, uint64_t file)
{
    const struct meta_file *meta =
        partition->purgatory.parked ? metadata_file(partition->host->metadata, file) : NULL;
    if (!meta)
        return;
    purgatory_wake_key(partition, meta->chain);
    purgatory_wake_key(partition, meta->id);
}

void purgatory_review(struct partition *partition)
{
    struct purgatory *purgatory = &partition->purgatory;
    const struct log *log = partition->log;
    if (purgatory->partition_epoch != partition->leadership.partition_epoch ||
        purgatory->serving != partition->serving || purgatory->has_log != (log != NULL))
        purgatory_wake_all(partition);
    purgatory->partition_epoch = partition->leadership.partition_epoch;
    purgatory->serving = partition->serving;
    purgatory->has_log = log;
    purgatory->hw =
        log ? partition_point(partition, log_state(log)->hw) : (struct log_point){NO_EPOCH, 0};
}
