/* The one sequence of committed records in each partition, and the only ways to take some back. */
#include <inttypes.h>

#include "replication/node/internal.h"
#include "tests/sim/lines.h"
#include "tests/sim/rotation_chains.h"

static void mark_committed(struct ledger *ledger, struct record *record)
{
    struct file_truth *file = oracle_file(ledger->oracle, record->batch.file);
    if (!record->committed)
        chain_push(&file->committed, record);
    record->committed = true;
    file->longest = MAX(file->longest, record->batch.position + record->batch.length);
}

static void extend(struct ledger *ledger, struct record *record)
{
    struct file_truth *file = oracle_file(ledger->oracle, record->batch.file);
    REQUIRE(ledger->oracle->world, file->removed || record->batch.position == file->content.size,
            "offset %" PRIu64 " of %s does not continue its file", record->batch.base_offset,
            ledger->name);
    rotation_chains_check_commit(file);
    if (record->batch.position == file->content.size)
        buffer_append(&file->content, record->payload.data, record->payload.size);
    mark_committed(ledger, record);
    record->in_history = true;
    chain_push(&ledger->history, record);
    lines_commit(ledger, record);
}

static void lose(struct ledger *ledger, struct record *record, enum loss loss)
{
    struct file_truth *file = oracle_file(ledger->oracle, record->batch.file);
    if (record->in_history)
        file->content.size = MIN(file->content.size, record->batch.position);
    file->taken_back_from = MIN(file->taken_back_from, record->batch.position);
    mark_committed(ledger, record);
    record->in_history = record->synced = false;
    record->loss = MAX(record->loss, loss);
    lines_lose(ledger, record);
}

static bool is_damaged(const struct shadow *shadow)
{
    return shadow->damaged || shadow->machine->wiped;
}

/* The epoch in which a replica believes itself to be. */
static int32_t epoch_known_to(const struct shadow *shadow)
{
    const struct meta_partition *partition =
        metadata_partition(node_metadata(shadow->machine->node), shadow->ledger->id);
    return partition ? partition->leadership.leader_epoch : NO_EPOCH;
}

static bool holds(const struct shadow *shadow, size_t position, const struct record *record)
{
    return position < shadow->chain.count && shadow->chain.records[position] == record;
}

void history_commit(struct shadow *shadow, size_t position)
{
    struct ledger *ledger = shadow->ledger;
    struct record *record = shadow->chain.records[position];
    size_t agreed = shadow_agreed(shadow);
    if (position < agreed)
        return;

    /* A leader that was replaced by a waived election goes on until it hears of that. */
    bool is_next = position == agreed && agreed == ledger->history.count;
    int32_t epoch = epoch_known_to(shadow);
    if (epoch < ledger->revived_epoch &&
        !(is_next && holds(&ledger->shadows[ledger->revived_leader], position, record) &&
          epoch >= ledger->unclean_epoch)) {
        bool excused = epoch < ledger->unclean_epoch;
        NODESET_FOREACH(id, leadership_replicas(&ledger->leadership))
            excused |= is_damaged(&ledger->shadows[id]);
        if (!record->in_history)
            lose(ledger, record, excused ? LOSS_EVEN_IF_SYNCED : LOSS_TO_POWER);
        return;
    }
    REQUIRE(ledger->oracle->world, is_next,
            "node %u commits offset %" PRIu64 " of %s, but its log differs from the committed one",
            shadow->machine->id, record->batch.base_offset, ledger->name);
    extend(ledger, record);
}

/* The winner was damaged and restarted between its survey and the election. It never leads on that
 * log: this is a sole replica in sync that is damaged a moment after it was elected. */
static bool damaged_since_survey(const struct ledger *ledger)
{
    const struct shadow *winner = &ledger->shadows[ledger->leadership.leader];
    const struct node *node = winner->machine->node;
    return is_damaged(winner) && !(node && node->host.registered);
}

/* Without an unclean election a record goes only if it was beyond every guardian to keep it. */
static enum loss judge_loss(const struct ledger *ledger, const struct record *record)
{
    enum loss loss = LOSS_EVEN_IF_SYNCED;
    NODESET_FOREACH(id, damaged_since_survey(ledger) ? 0 : ledger->guardians) {
        const struct shadow *shadow = &ledger->shadows[id];
        if (is_damaged(shadow))
            continue;
        REQUIRE(ledger->oracle->world,
                !record->synced && shadow->machine->power_lost_us >= record->born_us,
                "node %u takes over %s without %s offset %" PRIu64 ", which node %u had to keep",
                ledger->leadership.leader, ledger->name, record->synced ? "synced" : "committed",
                record->batch.base_offset, id);
        loss = LOSS_TO_POWER;
    }
    return loss;
}

static void rewind_history(struct ledger *ledger, size_t count, bool unclean)
{
    struct world *world = ledger->oracle->world;
    if (count < ledger->history.count) {
        TRACE(world, 0, "%s loses all from offset %" PRIu64, ledger->name,
              ledger->history.records[count]->batch.base_offset);
        world->reached[unclean ? PATH_LOSS_UNCLEAN : PATH_LOSS_TO_POWER]++;
    }
    while (ledger->history.count > count) {
        struct record *record = ledger->history.records[--ledger->history.count];
        lose(ledger, record, unclean ? LOSS_EVEN_IF_SYNCED : judge_loss(ledger, record));
    }
    NODESET_FOREACH(id, world->everyone)
        ledger->shadows[id].agreed = MIN(ledger->shadows[id].agreed, count);
}

void history_elect(struct ledger *ledger, const struct leadership *before)
{
    const struct leadership *now = &ledger->leadership;
    bool unclean = ledger->settings.value[SETTING_UNCLEAN_ELECTION] || ledger->unclean_requested;
    ledger->unclean_requested = ledger->unclean_requests > 0;
    if (unclean && now->unclean_epoch == now->leader_epoch && before->leader_epoch == NO_EPOCH)
        ledger->guardians = now->isr;
    if (before->leader_epoch == NO_EPOCH || nodeset_has(before->isr | before->elr, now->leader))
        return;

    struct world *world = ledger->oracle->world;
    REQUIRE(world, unclean || (before->isr | before->elr) == 0,
            "node %u is elected in %s over members of the ISR or ELR", now->leader, ledger->name);
    world->reached[unclean ? PATH_UNCLEAN_ELECTION : PATH_RECOVERY_ELECTION]++;
    struct shadow *leader = &ledger->shadows[now->leader];
    rewind_history(ledger, shadow_agreed(leader), unclean);

    /* It may bring back what an earlier election lost. */
    while (ledger->history.count < leader->committed)
        extend(ledger, leader->chain.records[ledger->history.count]);
    ledger->revived_epoch = now->leader_epoch;
    ledger->revived_leader = now->leader;
    if (unclean) {
        ledger->unclean_epoch = now->leader_epoch;
        ledger->guardians = now->isr;
    }
}
