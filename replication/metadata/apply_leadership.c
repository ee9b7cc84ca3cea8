/* The commands that change who holds and leads a partition, and the changes in nodes that cause
 * elections. These check a command; election.c and move.c have the rules. */
#include "replication/base/text.h"
#include "replication/metadata/apply_handlers.h"
#include "replication/metadata/automatic_move.h"
#include "replication/metadata/cursor_table.h"
#include "replication/metadata/election.h"
#include "replication/metadata/move.h"
#include "replication/metadata/rotation_chain.h"

enum refusal apply_check_replicas(const struct metadata *metadata, const struct command *command)
{
    nodeset chosen = 0;
    for (uint32_t i = 0; i < command->replica_count; i++)
        chosen |= nodeset_of(command->replicas[i]);
    if (nodeset_count(chosen & metadata->members) != command->replica_count)
        return REFUSAL_REPLICAS;
    if (chosen & metadata->witnesses)
        return REFUSAL_WITNESS;
    return chosen & metadata->leaving ? REFUSAL_NODE_LEAVING : REFUSAL_NONE;
}

enum refusal apply_prefer_leader(struct apply_step *step)
{
    struct leadership *leadership = &step->partition->leadership;
    node_id wanted = step->command->node;
    if (leadership_slot(leadership, wanted) < 0)
        return REFUSAL_NOT_REPLICA;
    if (!nodeset_has(leadership->isr, wanted))
        return REFUSAL_NOT_IN_SYNC;
    if (nodeset_has(step->metadata->full, wanted) && wanted != leadership->leader)
        return REFUSAL_DISK_FULL;

    leadership->successor = wanted == leadership->leader ? 0 : wanted;
    leadership->chosen = wanted;
    leadership->partition_epoch++;
    election_review(step->metadata, step->partition);
    step->change.partition = step->partition->id;
    return REFUSAL_NONE;
}

static enum refusal begin_move(struct apply_step *step, const struct placement *target)
{
    if (!move_begin(step->metadata, step->partition, target))
        return REFUSAL_MOVE_TOO_WIDE;
    step->change.partition = step->partition->id;
    return REFUSAL_NONE;
}

enum refusal apply_reassign(struct apply_step *step)
{
    const struct command *command = step->command;
    struct placement target = {.count = command->replica_count};
    memcpy(target.nodes, command->replicas, sizeof target.nodes);
    enum refusal refusal =
        target.count ? apply_check_replicas(step->metadata, command) : REFUSAL_REPLICAS;
    uint32_t factor = move_goal(&step->partition->leadership).count;
    if (!refusal && command->balancing && target.count != factor)
        refusal = REFUSAL_OUTDATED;
    if (!refusal)
        refusal = begin_move(step, &target);
    if (!refusal && !command->balancing)
        step->partition->leadership.automatic = (struct automatic_placement){0};
    if (!refusal && target.count != factor)
        history_add(
            &step->metadata->history, HISTORY_CHANGES, command,
            "reassign %s to nodes %s: replication.factor=%u (was %u)", step->partition->name,
            metadata_nodes_text(step->metadata, placement_set(&target)).text, target.count, factor);
    return refusal;
}

enum refusal apply_drain(struct apply_step *step)
{
    struct placement target;
    bool wanted = move_plan_drain(step->metadata, &step->partition->leadership, &target);
    return wanted ? begin_move(step, &target) : REFUSAL_OUTDATED;
}

static void record_automatic_move(struct apply_step *step, const struct automatic_move *move)
{
    struct history *history = &step->metadata->history;
    if (move->replaced)
        history_add(history, HISTORY_MOVES, step->command,
                    "replace the replica of %s on node %u, which is %s, with one on node %u",
                    step->partition->name, metadata_number(step->metadata, move->replaced),
                    nodeset_has(step->metadata->live, move->replaced) ? "full" : "down",
                    metadata_number(step->metadata, move->newcomer));
    else
        history_add(history, HISTORY_MOVES, step->command, "add a replica of %s on node %u",
                    step->partition->name, metadata_number(step->metadata, move->newcomer));
}

enum refusal apply_add_replica(struct apply_step *step)
{
    const struct command *command = step->command;
    struct leadership *leadership = &step->partition->leadership;
    struct automatic_move move = {command->node, command->replaced, command->size,
                                  command->room_bytes};
    if (!apply_from_current_leader(step))
        return REFUSAL_OUTDATED;
    struct move_load load;
    automatic_move_measure_load(step->metadata, &load);
    if (!automatic_move_allowed(step->metadata, leadership, &move, &load))
        return REFUSAL_OUTDATED;

    struct placement target = automatic_move_target(leadership, &move);
    enum refusal refusal = begin_move(step, &target);
    if (refusal)
        return refusal;
    leadership->automatic.move_bytes = leadership->target.count ? MAX(move.bytes, 1) : 0;
    record_automatic_move(step, &move);
    return REFUSAL_NONE;
}

static void review_all(struct apply_step *step)
{
    metadata_derive_node_sets(step->metadata);
    for (struct meta_partition *each = step->metadata->partitions; each; each = each->by_id.next)
        election_review(step->metadata, each);
    step->change.every_partition = true;
}

static int compare_ids(const void *left, const void *right)
{
    uint32_t first = *(const uint32_t *)left;
    uint32_t second = *(const uint32_t *)right;
    return (first > second) - (first < second);
}

enum refusal apply_register_node(struct apply_step *step)
{
    struct metadata *metadata = step->metadata;
    const struct command *command = step->command;
    struct meta_node *node = metadata->nodes[command->origin];
    bool added = node->awaited && !node->witness;
    node->storage_id = command->storage_id;
    node->certificate_expiry_s = command->certificate_expiry_s;
    node->mount_id = command->mount_id;
    node->lock_grace_ms = command->lock_grace_ms;
    node->state = NODE_LIVE;
    node->awaited = false;
    if (!command->format_1)
        cursor_table_upgrade(metadata);
    metadata_derive_node_sets(metadata);
    if (added)
        automatic_move_raise_factors(metadata);

    size_t count = command->exceptions.size / sizeof(uint32_t);
    uint32_t *exceptions = memory_zeroed(command->exceptions.size);
    struct codec codec = codec_decoder(command->exceptions);
    for (size_t i = 0; i < count; i++)
        codec_u32(&codec, &exceptions[i]);
    qsort(exceptions, count, sizeof *exceptions, compare_ids);

    for (struct meta_partition *each = metadata->partitions; each; each = each->by_id.next) {
        if (leadership_slot(&each->leadership, command->origin) < 0)
            continue;
        bool excepted = bsearch(&each->id, exceptions, count, sizeof *exceptions, compare_ids);
        election_reset_replica(metadata, each, command->origin, metadata->index,
                               command->rebooted != excepted);
    }
    free(exceptions);
    step->change.every_partition = true;
    return REFUSAL_NONE;
}

enum refusal apply_set_node_state(struct apply_step *step)
{
    const struct command *command = step->command;
    struct meta_node *node = step->metadata->nodes[command->node];
    if (!node || node->incarnation != command->node_incarnation || node->state == NODE_STOPPED)
        return REFUSAL_OUTDATED;

    node->state = command->state;
    review_all(step);
    return REFUSAL_NONE;
}

enum refusal apply_set_expiry(struct apply_step *step)
{
    struct meta_node *node = step->metadata->nodes[step->command->origin];
    node->certificate_expiry_s = step->command->certificate_expiry_s;
    return REFUSAL_NONE;
}

enum refusal apply_set_full(struct apply_step *step)
{
    step->metadata->nodes[step->command->origin]->full = step->command->full;
    review_all(step);
    return REFUSAL_NONE;
}

enum refusal apply_alter_isr(struct apply_step *step)
{
    const struct leadership *leadership = &step->partition->leadership;
    nodeset isr = step->command->isr;
    nodeset eligible =
        leadership_replicas(leadership) & step->metadata->live & ~step->metadata->full;
    if (!apply_from_current_leader(step) || !nodeset_has(isr, leadership->leader) ||
        (isr & ~leadership->isr & ~eligible))
        return REFUSAL_OUTDATED;

    election_set_isr(step->metadata, step->partition, isr);
    step->change.partition = step->partition->id;
    return REFUSAL_NONE;
}

enum refusal apply_hand_over(struct apply_step *step)
{
    if (!apply_from_current_leader(step) ||
        !nodeset_has(step->partition->leadership.isr, step->command->node))
        return REFUSAL_OUTDATED;

    election_hand_over(step->metadata, step->partition, step->command->node);
    step->change.partition = step->partition->id;
    return REFUSAL_NONE;
}

enum refusal apply_elect_recovered(struct apply_step *step)
{
    const struct command *command = step->command;
    const struct leadership *leadership = &step->partition->leadership;
    if (command->partition_epoch != leadership->partition_epoch || leadership->leader ||
        !nodeset_has(leadership_replicas(leadership) & step->metadata->live, command->node) ||
        (leadership->elr && !command->unclean))
        return REFUSAL_OUTDATED;
    if (leadership->leader_epoch == LEADER_EPOCH_MAX)
        return REFUSAL_EPOCH_LIMIT;

    if (command->unclean || command->uid != UID_NONE)
        history_add(&step->metadata->history, HISTORY_CHANGES, command, "elect node %u for %s%s",
                    metadata_number(step->metadata, command->node), step->partition->name,
                    command->unclean ? ": unclean, so committed records may be lost" : "");
    cursor_table_on_recovery(step->metadata, step->partition, command);
    rotation_chain_on_recovery(step->partition, command->offset);
    election_elect_recovered(step->metadata, step->partition, command->node, command->unclean);
    step->change.every_lock = step->partition->cursors;
    step->change.partition = step->partition->id;
    return REFUSAL_NONE;
}

enum refusal apply_finish_move(struct apply_step *step)
{
    struct meta_partition *partition = step->partition;
    if (!apply_from_current_leader(step) ||
        move_finisher(step->metadata, &partition->leadership, &partition->settings) !=
            step->command->origin)
        return REFUSAL_OUTDATED;

    bool automatic = partition->leadership.automatic.move_bytes;
    move_finish(step->metadata, partition);
    if (automatic)
        history_add(
            &step->metadata->history, HISTORY_MOVES, step->command,
            "finish moving %s to nodes %s: min.insync.replicas=%u", partition->name,
            metadata_nodes_text(step->metadata, leadership_replicas(&partition->leadership)).text,
            (uint32_t)partition->settings.value[SETTING_MIN_ISR]);
    step->change.partition = partition->id;
    return REFUSAL_NONE;
}

enum refusal apply_suspect(struct apply_step *step)
{
    node_id origin = step->command->origin;
    if (leadership_slot(&step->partition->leadership, origin) < 0)
        return REFUSAL_NOT_REPLICA;

    election_reset_replica(step->metadata, step->partition, origin, step->metadata->index, true);
    step->change.partition = step->partition->id;
    return REFUSAL_NONE;
}
