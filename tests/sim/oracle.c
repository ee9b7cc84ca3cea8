#include "tests/sim/oracle.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "tests/sim/replica_model.h"

struct oracle *oracle_new(struct world *world)
{
    struct oracle *oracle = memory_zeroed(sizeof *oracle);
    oracle->world = world;
    oracle->metadata = metadata_new(&world->cluster);
    return oracle;
}

static void free_partition(struct partition_model *partition)
{
    struct stored_batch *stored = partition->batches;
    HASH_CLEAR(hh, partition->batches);
    for (struct stored_batch *next; stored; stored = next) {
        next = stored->hh.next;
        free((void *)stored->payload.data);
        free(stored);
    }
    for (node_id id = 1; id <= MACHINES_MAX; id++)
        free(partition->replicas[id].batches.items);
    free(partition->history.items);
    buffer_free(&partition->epoch_leaders);
    free(partition->name);
    free(partition);
}

void oracle_free(struct oracle *oracle)
{
    struct partition_model *partition, *next_partition;
    HASH_CLEAR(hh, oracle->partitions_by_id);
    LL_FOREACH_SAFE(oracle->partitions, partition, next_partition)
        free_partition(partition);

    struct file_model *file = oracle->files;
    HASH_CLEAR(hh, oracle->files);
    for (struct file_model *next; file; file = next) {
        next = file->hh.next;
        buffer_free(&file->content);
        free(file->committed.items);
        free(file);
    }
    metadata_free(oracle->metadata);
    buffer_free(&oracle->entries);
    buffer_free(&oracle->fragments);
    buffer_free(&oracle->cursor_files);
    free(oracle);
}

struct partition_model *oracle_partition(const struct oracle *oracle, uint32_t partition_id)
{
    struct partition_model *partition;
    HASH_FIND(hh, oracle->partitions_by_id, &partition_id, sizeof partition_id, partition);
    return partition;
}

struct file_model *oracle_file(const struct oracle *oracle, uint64_t file)
{
    struct file_model *model;
    HASH_FIND(hh, oracle->files, &file, sizeof file, model);
    return model;
}

void batch_list_push(struct batch_list *chain, struct stored_batch *stored)
{
    if (chain->count == chain->capacity) {
        chain->capacity = MAX(2 * chain->capacity, 32);
        chain->items = memory_resize(chain->items, chain->capacity * sizeof(struct stored_batch *));
    }
    chain->items[chain->count++] = stored;
}

void oracle_damage(struct oracle *oracle, node_id id, const char *name, size_t size)
{
    struct partition_model *partition;
    LL_FOREACH(oracle->partitions, partition) {
        if (strlen(partition->name) == size && memcmp(partition->name, name, size) == 0) {
            struct replica_model *replica = &partition->replicas[id];
            replica->damaged = true;
            replica->damaged_count = MAX(replica->damaged_count, replica->batches.count);
        }
    }
}

/* A replica that lost records is suspect until the controller has heard from it: until its node has
 * registered again, and its log has dropped the mark. */
static bool is_suspect(struct replica_model *replica)
{
    const struct machine *machine = replica->machine;
    if (replica->came_back_short && replica->log && !log_state(replica->log)->suspect &&
        machine_registered_start(machine) >= replica->short_start_count)
        replica->came_back_short = false;
    return replica->came_back_short || machine->wiped;
}

static void check_members(const struct oracle *oracle, struct partition_model *partition)
{
    NODESET_FOREACH(id, partition->leadership.isr | partition->leadership.elr) {
        struct replica_model *replica = &partition->replicas[id];
        if (is_suspect(replica))
            continue;
        size_t held = replica_model_agreed(replica);
        REQUIRE(oracle->world, held == partition->history.count,
                "node %u is in the %s of %s without committed offset %" PRIu64, id,
                nodeset_has(partition->leadership.isr, id) ? "ISR" : "ELR", partition->name,
                partition->history.items[held]->batch.base_offset);
    }
}

bool oracle_in_outage(const struct partition_model *partition)
{
    const struct oracle *oracle = partition->oracle;
    const struct meta_partition *meta = metadata_partition(oracle->metadata, partition->id);
    return meta && nodeset_count(meta->leadership.isr) < metadata_min_isr(meta) &&
           !oracle->world->only_slow;
}

void oracle_check(struct oracle *oracle)
{
    if (!oracle->changed)
        return;
    oracle->changed = false;
    struct partition_model *partition;
    LL_FOREACH(oracle->partitions, partition) {
        if (!partition->removed)
            check_members(oracle, partition);
    }
}

bool oracle_in_sync(const struct partition_model *partition, nodeset replicas)
{
    if (partition->leadership.isr != replicas)
        return false;
    NODESET_FOREACH(id, replicas) {
        const struct replica_model *replica = &partition->replicas[id];
        if (!replica->log || replica->batches.count != partition->history.count ||
            replica->committed != partition->history.count)
            return false;
    }
    return true;
}
