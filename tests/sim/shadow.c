/* Follows each replica's log, batch by batch, without reading its disk. */
#include <inttypes.h>
#include <string.h>

#include "tests/sim/clocks.h"
#include "tests/sim/lines.h"

#define SHADOW_REQUIRE(shadow, condition, format, ...)                                             \
    REQUIRE((shadow)->machine->world, condition, "%s on node %u " format, (shadow)->ledger->name,  \
            (shadow)->machine->id, __VA_ARGS__)

static uint64_t key_of(int32_t epoch, uint64_t offset)
{
    return (uint64_t)epoch << 40 | offset;
}

static struct record *find_record(const struct ledger *ledger, int32_t epoch, uint64_t offset)
{
    uint64_t key = key_of(epoch, offset);
    struct record *record;
    HASH_FIND(hh, ledger->records, &key, sizeof key, record);
    return record;
}

static uint64_t end_of(const struct chain *chain, size_t count)
{
    return count ? batch_end(&chain->records[count - 1]->batch) : 0;
}

size_t shadow_agreed(struct shadow *shadow)
{
    const struct chain *own = &shadow->chain, *history = &shadow->ledger->history;
    while (shadow->agreed < MIN(own->count, history->count) &&
           own->records[shadow->agreed] == history->records[shadow->agreed])
        shadow->agreed++;
    return shadow->agreed;
}

static void cut_chain(struct shadow *shadow, size_t count)
{
    shadow->chain.count = count;
    shadow->agreed = MIN(shadow->agreed, count);
    shadow->committed = MIN(shadow->committed, count);
    shadow->ledger->oracle->changed = true;
}

static size_t count_below(const struct chain *chain, uint64_t offset)
{
    size_t count = chain->count;
    while (end_of(chain, count) > offset)
        count--;
    return count;
}

/* A node that is behind may delete a replica which it has been given again, but not yet fetched. */
void shadow_delete(struct shadow *shadow)
{
    const struct ledger *ledger = shadow->ledger;
    const struct leadership *now = &ledger->leadership;
    nodeset electable = now->isr | now->elr | now->last_known;
    nodeset needed = (leadership_replicas(now) & ~now->adding) | electable;
    SHADOW_REQUIRE(shadow, ledger->removed || !nodeset_has(needed, shadow->machine->id),
                   "is deleted, though it is a replica in epoch %d", now->leader_epoch);
    shadow->machine->world->reached[ledger->removed ? PATH_REPLICA_DELETED : PATH_DROP_DELETED]++;
    if (!ledger->removed)
        cut_chain(shadow, 0);
}

void shadow_fall_short(struct shadow *shadow, uint64_t leo)
{
    const struct machine *machine = shadow->machine;
    size_t count = count_below(&shadow->chain, leo);
    if (count < shadow->chain.count) {
        SHADOW_REQUIRE(shadow,
                       shadow->damaged || machine->wiped || machine->disk->fault_count > 0 ||
                           machine->power_lost_us >= shadow->opened_us || shadow->ledger->removed,
                       "loses offset %" PRIu64 " with a sound disk and steady power", leo);
        machine->world->reached[PATH_RECOVERED_SHORT]++;
        shadow->bereft = true;
        shadow->bereft_start = machine->start_count;
    }
    cut_chain(shadow, count);
}

/* An epoch and an offset name a record, so the epoch cache says what a recovered log holds. Whether
 * its bytes bear that out shows when they are read or copied. */
static struct chain recovered_chain(const struct shadow *shadow)
{
    struct chain chain = {0};
    uint64_t offset = 0, leo = log_state(shadow->log)->leo;
    while (offset < leo) {
        int32_t epoch = epoch_cache_epoch_at(log_epochs(shadow->log), (int64_t)offset);
        struct record *record = find_record(shadow->ledger, epoch, offset);
        SHADOW_REQUIRE(shadow, record && batch_end(&record->batch) <= leo,
                       "recovers offset %" PRIu64 " of epoch %d, which nobody wrote", offset,
                       epoch);
        record->tentative = false;
        chain_push(&chain, record);
        offset = batch_end(&record->batch);
    }
    return chain;
}

void shadow_open(struct shadow *shadow, struct log *log)
{
    struct machine *machine = shadow->machine;
    const struct log_state *state = log_state(log);
    shadow->log = log;
    TRACE(machine->world, machine->id, "%s opens with LEO %" PRIu64 ", HW %" PRIu64 "%s",
          shadow->ledger->name, state->leo, state->hw, state->suspect ? ", suspect" : "");

    struct chain chain = recovered_chain(shadow);
    size_t kept = 0;
    while (kept < MIN(chain.count, shadow->chain.count) &&
           chain.records[kept] == shadow->chain.records[kept])
        kept++;
    SHADOW_REQUIRE(shadow,
                   kept == shadow->chain.count || end_of(&chain, kept) >= shadow->flushed ||
                       shadow->damaged || machine->wiped || shadow->ledger->removed,
                   "loses offset %" PRIu64 ", which it had called flushed", end_of(&chain, kept));
    shadow_fall_short(shadow, end_of(&chain, kept));
    free(shadow->chain.records);
    shadow->chain = chain;
    shadow->opened_us = machine->world->timeline.now_us;

    shadow->committed = count_below(&chain, state->hw);
    for (size_t i = 0; i < MIN(shadow->committed, chain.count); i++)
        SHADOW_REQUIRE(shadow, chain.records[i]->committed,
                       "recovers HW %" PRIu64 " over records that were not committed", state->hw);
}

void shadow_place(struct shadow *shadow, int32_t epoch)
{
    struct buffer *reigns = &shadow->ledger->reigns;
    struct reign own = {epoch, shadow->machine->id, shadow->machine->start_count};
    for (size_t end = reigns->size; end > 0; end -= sizeof own) {
        struct reign reign;
        memcpy(&reign, reigns->data + end - sizeof reign, sizeof reign);
        if (reign.epoch == epoch) {
            SHADOW_REQUIRE(shadow,
                           reign.leader == own.leader && reign.start_count == own.start_count,
                           "leads epoch %d, which another process has led", epoch);
            return;
        }
    }
    buffer_append(reigns, &own, sizeof own);
}

static bool is_same(const struct record *record, const struct batch *batch, struct slice payload)
{
    const struct batch *known = &record->batch;
    return known->record_count == batch->record_count && known->file == batch->file &&
           known->position == batch->position && known->length == batch->length &&
           known->producer == batch->producer && known->incarnation == batch->incarnation &&
           known->sequence == batch->sequence && known->time_ms == batch->time_ms &&
           (payload.size == 0 || record->payload.size == 0 ||
            memcmp(record->payload.data, payload.data, payload.size) == 0);
}

static struct record *intern(struct shadow *shadow, const struct batch *batch, struct slice payload)
{
    struct ledger *ledger = shadow->ledger;
    struct record *record = find_record(ledger, batch->epoch, batch->base_offset);
    if (record && is_same(record, batch, payload))
        return record;
    SHADOW_REQUIRE(shadow, !record || record->tentative,
                   "stores a second batch at offset %" PRIu64 " of epoch %d", batch->base_offset,
                   batch->epoch);
    if (!record) {
        record = memory_zeroed(sizeof *record);
        record->key = key_of(batch->epoch, batch->base_offset);
        HASH_ADD(hh, ledger->records, key, sizeof record->key, record);
    }
    free((void *)record->payload.data);
    record->batch = *batch;
    record->payload = (struct slice){memory_copy(payload.data, payload.size), payload.size};
    record->born_us = shadow->machine->world->timeline.now_us;
    record->tentative = true;
    lines_store(ledger, record);
    return record;
}

void shadow_append(struct shadow *shadow, const struct batch *batch, const uint8_t *payload,
                   bool certain)
{
    struct machine *machine = shadow->machine;
    const struct file_truth *file = oracle_file(shadow->ledger->oracle, batch->file);
    bool bare = batch->flags & BATCH_REMOVED;
    TRACE(machine->world, machine->id,
          "%s %s e%d[%" PRIu64 ",%" PRIu64 ") of file %" PRIu64 " from n%u.%u/%" PRIu64,
          shadow->ledger->name, certain ? "appends" : "fails to append", batch->epoch,
          batch->base_offset, batch_end(batch), batch->file, batch->producer, batch->incarnation,
          batch->sequence);
    SHADOW_REQUIRE(shadow, file && file->ledger == shadow->ledger && (!bare || file->removed),
                   "stores a batch that does not suit file %" PRIu64, batch->file);
    SHADOW_REQUIRE(shadow, batch->base_offset == end_of(&shadow->chain, shadow->chain.count),
                   "appends at %" PRIu64 ", which is not its end", batch->base_offset);
    machine->world->reached[PATH_REMOVED_BATCH] += bare;
    clocks_check(machine->world, "a record", batch->time_ms);

    struct record *record =
        intern(shadow, batch, (struct slice){payload, bare ? 0 : batch->length});
    if (certain) {
        record->tentative = false;
        chain_push(&shadow->chain, record);
    }
}

/* Whether the record's producer has a later one in that epoch, which was committed. */
static bool is_superseded(const struct ledger *ledger, const struct record *record)
{
    const struct batch *batch = &record->batch;
    while ((record = find_record(ledger, batch->epoch, batch_end(&record->batch))) &&
           record->committed) {
        if (record->batch.producer == batch->producer &&
            record->batch.incarnation == batch->incarnation)
            return true;
    }
    return false;
}

/* The chain goes on holding the batches as they were written. */
void shadow_append_merged(struct shadow *shadow, const struct batch *batch, bool certain)
{
    const struct ledger *ledger = shadow->ledger;
    struct world *world = shadow->machine->world;
    TRACE(world, shadow->machine->id, "%s %s merged e%d[%" PRIu64 ",%" PRIu64 ")", ledger->name,
          certain ? "appends" : "fails to append", batch->epoch, batch->base_offset,
          batch_end(batch));
    SHADOW_REQUIRE(shadow, batch->base_offset == end_of(&shadow->chain, shadow->chain.count),
                   "appends at %" PRIu64 ", which is not its end", batch->base_offset);
    world->reached[PATH_MERGED_BATCH]++;

    for (uint64_t offset = batch->base_offset; offset < batch_end(batch);) {
        struct record *record = find_record(ledger, batch->epoch, offset);
        SHADOW_REQUIRE(
            shadow,
            record && record->committed && batch_end(&record->batch) <= batch_end(batch) &&
                oracle_file(ledger->oracle, record->batch.file)->removed,
            "is sent offset %" PRIu64 " merged, which is no committed batch of a removed file",
            offset);
        bool named = batch_end(&record->batch) == batch_end(batch) && batch->producer;
        SHADOW_REQUIRE(shadow,
                       named ? batch->producer == record->batch.producer &&
                                   batch->incarnation == record->batch.incarnation &&
                                   batch->sequence == record->batch.sequence
                             : is_superseded(ledger, record),
                       "is sent offset %" PRIu64 " merged, without its producer's last sequence",
                       offset);
        if (certain)
            chain_push(&shadow->chain, record);
        offset = batch_end(&record->batch);
    }
}

void shadow_shed_removed(struct shadow *shadow, uint64_t leo)
{
    const struct chain *chain = &shadow->chain;
    size_t count = chain->count;
    while (end_of(chain, count) > leo && chain->records[count - 1]->committed &&
           oracle_file(shadow->ledger->oracle, chain->records[count - 1]->batch.file)->removed)
        count--;
    shadow->machine->world->reached[PATH_CUT_MERGED] += count < chain->count;
    cut_chain(shadow, count);
}

void shadow_commit(struct shadow *shadow, uint64_t hw)
{
    if (hw <= end_of(&shadow->chain, shadow->committed))
        return;
    TRACE(shadow->machine->world, shadow->machine->id, "%s has HW %" PRIu64, shadow->ledger->name,
          hw);
    while (shadow->committed < shadow->chain.count &&
           end_of(&shadow->chain, shadow->committed) < hw)
        history_commit(shadow, shadow->committed++);
    SHADOW_REQUIRE(shadow, end_of(&shadow->chain, shadow->committed) == hw,
                   "takes HW %" PRIu64 ", where no batch of its own ends", hw);
    shadow->ledger->oracle->changed = true;
}

void shadow_truncate(struct shadow *shadow, uint64_t offset)
{
    struct world *world = shadow->machine->world;
    size_t count = count_below(&shadow->chain, offset);
    TRACE(world, shadow->machine->id, "%s is cut to %" PRIu64, shadow->ledger->name, offset);
    world->reached[count < shadow->committed     ? PATH_CUT_BELOW_HW
                   : count < shadow->chain.count ? PATH_CUT
                                                 : PATH_CUT_EMPTY_EPOCH]++;
    SHADOW_REQUIRE(shadow, count >= shadow->committed || shadow->chain.records[count]->loss,
                   "cuts to %" PRIu64 ", below its HW", offset);
    cut_chain(shadow, count);
}
