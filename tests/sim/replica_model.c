#include "tests/sim/replica_model.h"

#include <inttypes.h>
#include <string.h>

#include "tests/sim/clocks.h"
#include "tests/sim/history.h"
#include "tests/sim/lines.h"

#define REPLICA_REQUIRE(replica, condition, format, ...)                                           \
    REQUIRE((replica)->machine->world, condition, "%s on node %u " format,                         \
            (replica)->partition->name, (replica)->machine->id, __VA_ARGS__)

static uint64_t key_of(int32_t epoch, uint64_t offset)
{
    return (uint64_t)epoch << 40 | offset;
}

static struct stored_batch *find_batch(const struct partition_model *partition, int32_t epoch,
                                       uint64_t offset)
{
    uint64_t key = key_of(epoch, offset);
    struct stored_batch *stored;
    HASH_FIND(hh, partition->batches, &key, sizeof key, stored);
    return stored;
}

static uint64_t end_of(const struct batch_list *chain, size_t count)
{
    return count ? batch_end(&chain->items[count - 1]->batch) : 0;
}

size_t replica_model_agreed(struct replica_model *replica)
{
    const struct batch_list *own = &replica->batches, *history = &replica->partition->history;
    while (replica->agreed < MIN(own->count, history->count) &&
           own->items[replica->agreed] == history->items[replica->agreed])
        replica->agreed++;
    return replica->agreed;
}

static void cut_batches(struct replica_model *replica, size_t count)
{
    replica->batches.count = count;
    replica->agreed = MIN(replica->agreed, count);
    replica->committed = MIN(replica->committed, count);
    replica->partition->oracle->changed = true;
}

static size_t count_below(const struct batch_list *chain, uint64_t offset)
{
    size_t count = chain->count;
    while (end_of(chain, count) > offset)
        count--;
    return count;
}

/* A node that is behind may delete a replica which it has been given again, but not yet fetched. */
void replica_model_delete(struct replica_model *replica)
{
    const struct partition_model *partition = replica->partition;
    const struct leadership *now = &partition->leadership;
    nodeset electable = now->isr | now->elr | now->last_known;
    nodeset needed = (leadership_replicas(now) & ~now->adding) | electable;
    REPLICA_REQUIRE(replica, partition->removed || !nodeset_has(needed, replica->machine->id),
                    "is deleted, though it is a replica in epoch %d", now->leader_epoch);
    replica->machine->world
        ->reached[partition->removed ? PATH_REPLICA_DELETED : PATH_DROP_DELETED]++;
    if (!partition->removed)
        cut_batches(replica, 0);
}

void replica_model_came_back_short(struct replica_model *replica, uint64_t leo)
{
    const struct machine *machine = replica->machine;
    size_t count = count_below(&replica->batches, leo);
    if (count < replica->batches.count) {
        REPLICA_REQUIRE(replica,
                        replica->damaged || machine->wiped || machine->disk->fault_count > 0 ||
                            machine->power_lost_us >= replica->opened_us ||
                            replica->partition->removed,
                        "loses offset %" PRIu64 " with a sound disk and steady power", leo);
        machine->world->reached[PATH_RECOVERED_SHORT]++;
        replica->came_back_short = true;
        replica->short_start_count = machine->start_count;
    }
    cut_batches(replica, count);
}

/* An epoch and an offset name a batch, so the epoch cache says what a recovered log holds. Whether
 * its bytes bear that out shows when they are read or copied. */
static struct batch_list recover_batches(const struct replica_model *replica)
{
    struct batch_list chain = {0};
    uint64_t offset = 0, leo = log_state(replica->log)->leo;
    while (offset < leo) {
        int32_t epoch = epoch_cache_epoch_at(log_epochs(replica->log), (int64_t)offset);
        struct stored_batch *stored = find_batch(replica->partition, epoch, offset);
        REPLICA_REQUIRE(replica, stored && batch_end(&stored->batch) <= leo,
                        "recovers offset %" PRIu64 " of epoch %d, which nobody wrote", offset,
                        epoch);
        stored->tentative = false;
        batch_list_push(&chain, stored);
        offset = batch_end(&stored->batch);
    }
    return chain;
}

void replica_model_open(struct replica_model *replica, struct log *log)
{
    struct machine *machine = replica->machine;
    const struct log_state *state = log_state(log);
    replica->log = log;
    TRACE(machine->world, machine->id, "%s opens with LEO %" PRIu64 ", HW %" PRIu64 "%s",
          replica->partition->name, state->leo, state->hw, state->suspect ? ", suspect" : "");

    struct batch_list chain = recover_batches(replica);
    size_t kept = 0;
    while (kept < MIN(chain.count, replica->batches.count) &&
           chain.items[kept] == replica->batches.items[kept])
        kept++;
    REPLICA_REQUIRE(replica,
                    kept == replica->batches.count || end_of(&chain, kept) >= replica->flushed ||
                        replica->damaged || machine->wiped || replica->partition->removed,
                    "loses offset %" PRIu64 ", which it had called flushed", end_of(&chain, kept));
    replica_model_came_back_short(replica, end_of(&chain, kept));
    free(replica->batches.items);
    replica->batches = chain;
    replica->opened_us = machine->world->timeline.now_us;

    replica->committed = count_below(&chain, state->hw);
    for (size_t i = 0; i < MIN(replica->committed, chain.count); i++)
        REPLICA_REQUIRE(replica, chain.items[i]->committed,
                        "recovers HW %" PRIu64 " over records that were not committed", state->hw);
}

void replica_model_place(struct replica_model *replica, int32_t epoch)
{
    struct buffer *epoch_leaders = &replica->partition->epoch_leaders;
    struct epoch_leader own = {epoch, replica->machine->id, replica->machine->start_count};
    for (size_t end = epoch_leaders->size; end > 0; end -= sizeof own) {
        struct epoch_leader leader;
        memcpy(&leader, epoch_leaders->data + end - sizeof leader, sizeof leader);
        if (leader.epoch == epoch) {
            REPLICA_REQUIRE(replica,
                            leader.leader == own.leader && leader.start_count == own.start_count,
                            "leads epoch %d, which another process has led", epoch);
            return;
        }
    }
    buffer_append(epoch_leaders, &own, sizeof own);
}

static bool is_same(const struct stored_batch *stored, const struct batch *batch,
                    struct slice payload)
{
    const struct batch *known = &stored->batch;
    return known->record_count == batch->record_count && known->file == batch->file &&
           known->position == batch->position && known->length == batch->length &&
           known->origin == batch->origin && known->producer == batch->producer &&
           known->sequence == batch->sequence && known->time_ms == batch->time_ms &&
           (payload.size == 0 || stored->payload.size == 0 ||
            memcmp(stored->payload.data, payload.data, payload.size) == 0);
}

static struct stored_batch *intern(struct replica_model *replica, const struct batch *batch,
                                   struct slice payload)
{
    struct partition_model *partition = replica->partition;
    struct stored_batch *stored = find_batch(partition, batch->epoch, batch->base_offset);
    if (stored && is_same(stored, batch, payload))
        return stored;
    REPLICA_REQUIRE(replica, !stored || stored->tentative,
                    "stores a second batch at offset %" PRIu64 " of epoch %d", batch->base_offset,
                    batch->epoch);
    if (!stored) {
        stored = memory_zeroed(sizeof *stored);
        stored->key = key_of(batch->epoch, batch->base_offset);
        HASH_ADD(hh, partition->batches, key, sizeof stored->key, stored);
    }
    free((void *)stored->payload.data);
    stored->batch = *batch;
    stored->payload = (struct slice){memory_copy(payload.data, payload.size), payload.size};
    stored->created_us = replica->machine->world->timeline.now_us;
    stored->tentative = true;
    lines_store(partition, stored);
    return stored;
}

void replica_model_append(struct replica_model *replica, const struct batch *batch,
                          const uint8_t *payload, bool certain)
{
    struct machine *machine = replica->machine;
    const struct file_model *file = oracle_file(replica->partition->oracle, batch->file);
    bool bare = batch->flags & BATCH_REMOVED;
    TRACE(machine->world, machine->id,
          "%s %s e%d[%" PRIu64 ",%" PRIu64 ") of file %" PRIu64 " from n%u %" PRIx64 "/%" PRIu64,
          replica->partition->name, certain ? "appends" : "fails to append", batch->epoch,
          batch->base_offset, batch_end(batch), batch->file, batch->origin, batch->producer,
          batch->sequence);
    REPLICA_REQUIRE(replica,
                    file && file->partition == replica->partition && (!bare || file->removed),
                    "stores a batch that does not suit file %" PRIu64, batch->file);
    REPLICA_REQUIRE(replica,
                    batch->base_offset == end_of(&replica->batches, replica->batches.count),
                    "appends at %" PRIu64 ", which is not its end", batch->base_offset);
    machine->world->reached[PATH_REMOVED_BATCH] += bare;
    clocks_check(machine->world, "a record", batch->time_ms);

    struct stored_batch *stored =
        intern(replica, batch, (struct slice){payload, bare ? 0 : batch->length});
    if (certain) {
        stored->tentative = false;
        batch_list_push(&replica->batches, stored);
    }
}

/* Whether the batch's producer has a later one in that epoch, which was committed. */
static bool is_superseded(const struct partition_model *partition,
                          const struct stored_batch *stored)
{
    const struct batch *batch = &stored->batch;
    while ((stored = find_batch(partition, batch->epoch, batch_end(&stored->batch))) &&
           stored->committed) {
        if (stored->batch.producer == batch->producer)
            return true;
    }
    return false;
}

/* The model goes on holding the batches as they were written. */
void replica_model_append_merged(struct replica_model *replica, const struct batch *batch,
                                 bool certain)
{
    const struct partition_model *partition = replica->partition;
    struct world *world = replica->machine->world;
    TRACE(world, replica->machine->id, "%s %s merged e%d[%" PRIu64 ",%" PRIu64 ")", partition->name,
          certain ? "appends" : "fails to append", batch->epoch, batch->base_offset,
          batch_end(batch));
    REPLICA_REQUIRE(replica,
                    batch->base_offset == end_of(&replica->batches, replica->batches.count),
                    "appends at %" PRIu64 ", which is not its end", batch->base_offset);
    world->reached[PATH_MERGED_BATCH]++;

    for (uint64_t offset = batch->base_offset; offset < batch_end(batch);) {
        struct stored_batch *stored = find_batch(partition, batch->epoch, offset);
        REPLICA_REQUIRE(
            replica,
            stored && stored->committed && batch_end(&stored->batch) <= batch_end(batch) &&
                oracle_file(partition->oracle, stored->batch.file)->removed,
            "is sent offset %" PRIu64 " merged, which is no committed batch of a removed file",
            offset);
        bool named = batch_end(&stored->batch) == batch_end(batch) && batch->producer;
        REPLICA_REQUIRE(replica,
                        named ? batch->producer == stored->batch.producer &&
                                    batch->sequence == stored->batch.sequence
                              : is_superseded(partition, stored),
                        "is sent offset %" PRIu64 " merged, without its producer's last sequence",
                        offset);
        if (certain)
            batch_list_push(&replica->batches, stored);
        offset = batch_end(&stored->batch);
    }
}

void replica_model_cut_removed(struct replica_model *replica, uint64_t leo)
{
    const struct batch_list *chain = &replica->batches;
    size_t count = chain->count;
    while (end_of(chain, count) > leo && chain->items[count - 1]->committed &&
           oracle_file(replica->partition->oracle, chain->items[count - 1]->batch.file)->removed)
        count--;
    replica->machine->world->reached[PATH_CUT_MERGED] += count < chain->count;
    cut_batches(replica, count);
}

void replica_model_commit(struct replica_model *replica, uint64_t hw)
{
    if (hw <= end_of(&replica->batches, replica->committed))
        return;
    TRACE(replica->machine->world, replica->machine->id, "%s has HW %" PRIu64,
          replica->partition->name, hw);
    while (replica->committed < replica->batches.count &&
           end_of(&replica->batches, replica->committed) < hw)
        history_commit(replica, replica->committed++);
    REPLICA_REQUIRE(replica, end_of(&replica->batches, replica->committed) == hw,
                    "takes HW %" PRIu64 ", where no batch of its own ends", hw);
    replica->partition->oracle->changed = true;
}

void replica_model_truncate(struct replica_model *replica, uint64_t offset)
{
    struct world *world = replica->machine->world;
    size_t count = count_below(&replica->batches, offset);
    TRACE(world, replica->machine->id, "%s is cut to %" PRIu64, replica->partition->name, offset);
    world->reached[count < replica->committed       ? PATH_CUT_BELOW_HW
                   : count < replica->batches.count ? PATH_CUT
                                                    : PATH_CUT_EMPTY_EPOCH]++;
    REPLICA_REQUIRE(replica, count >= replica->committed || replica->batches.items[count]->loss,
                    "cuts to %" PRIu64 ", below its HW", offset);
    cut_batches(replica, count);
}
