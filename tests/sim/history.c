#include "tests/sim/history.h"

#include <inttypes.h>

#include "replication/node/node.h"
#include "tests/sim/lines.h"
#include "tests/sim/replica_model.h"
#include "tests/sim/rotation_chains.h"

static void mark_committed(struct partition_model *partition, struct stored_batch *stored)
{
    struct file_model *file = oracle_file(partition->oracle, stored->batch.file);
    if (!stored->committed)
        batch_list_push(&file->committed, stored);
    stored->committed = true;
    file->longest = MAX(file->longest, stored->batch.position + stored->batch.length);
}

static void extend(struct partition_model *partition, struct stored_batch *stored)
{
    struct file_model *file = oracle_file(partition->oracle, stored->batch.file);
    REQUIRE(partition->oracle->world, file->removed || stored->batch.position == file->content.size,
            "offset %" PRIu64 " of %s does not continue its file", stored->batch.base_offset,
            partition->name);
    rotation_chains_check_commit(file);
    if (stored->batch.position == file->content.size)
        buffer_append(&file->content, stored->payload.data, stored->payload.size);
    mark_committed(partition, stored);
    stored->in_history = true;
    batch_list_push(&partition->history, stored);
    lines_commit(partition, stored);
}

static void lose(struct partition_model *partition, struct stored_batch *stored, enum loss loss)
{
    struct file_model *file = oracle_file(partition->oracle, stored->batch.file);
    if (stored->in_history)
        file->content.size = MIN(file->content.size, stored->batch.position);
    file->taken_back_from = MIN(file->taken_back_from, stored->batch.position);
    mark_committed(partition, stored);
    stored->in_history = stored->synced = false;
    stored->loss = MAX(stored->loss, loss);
    lines_lose(partition, stored);
}

static bool is_damaged(const struct replica_model *replica)
{
    return replica->damaged || replica->machine->wiped;
}

/* The epoch in which a replica believes itself to be. */
static int32_t epoch_known_to(const struct replica_model *replica)
{
    const struct meta_partition *meta =
        metadata_partition(node_metadata(replica->machine->node), replica->partition->id);
    return meta ? meta->leadership.leader_epoch : NO_EPOCH;
}

static bool holds(const struct replica_model *replica, size_t position,
                  const struct stored_batch *stored)
{
    return position < replica->batches.count && replica->batches.items[position] == stored;
}

void history_commit(struct replica_model *replica, size_t position)
{
    struct partition_model *partition = replica->partition;
    struct stored_batch *stored = replica->batches.items[position];
    size_t agreed = replica_model_agreed(replica);
    if (position < agreed)
        return;

    /* A leader that was replaced by a waived election goes on until it hears of that. */
    bool is_next = position == agreed && agreed == partition->history.count;
    int32_t epoch = epoch_known_to(replica);
    if (epoch < partition->recovered_epoch &&
        !(is_next && holds(&partition->replicas[partition->recovered_leader], position, stored) &&
          epoch >= partition->unclean_epoch)) {
        bool excused = epoch < partition->unclean_epoch;
        NODESET_FOREACH(id, leadership_replicas(&partition->leadership))
            excused |= is_damaged(&partition->replicas[id]);
        if (!stored->in_history)
            lose(partition, stored, excused ? LOSS_EVEN_IF_SYNCED : LOSS_TO_POWER);
        return;
    }
    REQUIRE(partition->oracle->world, is_next,
            "node %u commits offset %" PRIu64 " of %s, but its log differs from the committed one",
            replica->machine->id, stored->batch.base_offset, partition->name);
    extend(partition, stored);
}

/* The winner was damaged and restarted between its LOG_INFO reply and the election. It never leads
 * on that log: this is a sole replica in sync that is damaged a moment after it was elected. */
static bool damaged_since_log_info(const struct partition_model *partition)
{
    const struct replica_model *winner = &partition->replicas[partition->leadership.leader];
    const struct node *node = winner->machine->node;
    return is_damaged(winner) && !(node && node->runtime.host.registered);
}

/* Without an unclean election a record goes only if it was beyond every responsible replica to keep
 * it. */
static enum loss check_loss(const struct partition_model *partition,
                            const struct stored_batch *stored)
{
    enum loss loss = LOSS_EVEN_IF_SYNCED;
    NODESET_FOREACH(id, damaged_since_log_info(partition) ? 0 : partition->responsible) {
        const struct replica_model *replica = &partition->replicas[id];
        if (is_damaged(replica))
            continue;
        REQUIRE(partition->oracle->world,
                !stored->synced && replica->machine->power_lost_us >= stored->created_us,
                "node %u takes over %s without %s offset %" PRIu64 ", which node %u had to keep",
                partition->leadership.leader, partition->name,
                stored->synced ? "synced" : "committed", stored->batch.base_offset, id);
        loss = LOSS_TO_POWER;
    }
    return loss;
}

static void rewind_history(struct partition_model *partition, size_t count, bool unclean)
{
    struct world *world = partition->oracle->world;
    if (count < partition->history.count) {
        TRACE(world, 0, "%s loses all from offset %" PRIu64, partition->name,
              partition->history.items[count]->batch.base_offset);
        world->reached[unclean ? PATH_LOSS_UNCLEAN : PATH_LOSS_TO_POWER]++;
    }
    while (partition->history.count > count) {
        struct stored_batch *stored = partition->history.items[--partition->history.count];
        lose(partition, stored, unclean ? LOSS_EVEN_IF_SYNCED : check_loss(partition, stored));
    }
    NODESET_FOREACH(id, world->everyone)
        partition->replicas[id].agreed = MIN(partition->replicas[id].agreed, count);
}

void history_elect(struct partition_model *partition, const struct leadership *before)
{
    const struct leadership *now = &partition->leadership;
    bool unclean =
        partition->settings.value[SETTING_UNCLEAN_ELECTION] || partition->unclean_requested;
    partition->unclean_requested = partition->unclean_requests > 0;
    if (unclean && now->unclean_epoch == now->leader_epoch && before->leader_epoch == NO_EPOCH)
        partition->responsible = now->isr;
    if (before->leader_epoch == NO_EPOCH || nodeset_has(before->isr | before->elr, now->leader))
        return;

    struct world *world = partition->oracle->world;
    REQUIRE(world, unclean || (before->isr | before->elr) == 0,
            "node %u is elected in %s over members of the ISR or ELR", now->leader,
            partition->name);
    world->reached[unclean ? PATH_UNCLEAN_ELECTION : PATH_RECOVERY_ELECTION]++;
    struct replica_model *leader = &partition->replicas[now->leader];
    rewind_history(partition, replica_model_agreed(leader), unclean);

    /* It may bring back what an earlier election lost. */
    while (partition->history.count < leader->committed)
        extend(partition, leader->batches.items[partition->history.count]);
    partition->recovered_epoch = now->leader_epoch;
    partition->recovered_leader = now->leader;
    if (unclean) {
        partition->unclean_epoch = now->leader_epoch;
        partition->responsible = now->isr;
    }
}
