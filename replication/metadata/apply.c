#include "replication/metadata/apply.h"

#include "replication/metadata/apply_handlers.h"
#include "replication/metadata/cursor_table.h"
#include "replication/metadata/lock_table.h"
#include "replication/metadata/membership.h"

static enum refusal set_lock(struct apply_step *step)
{
    const struct command *command = step->command;
    if (!nodeset_has(step->metadata->live, command->origin))
        return REFUSAL_OUTDATED;
    struct lock_holder holder = {command->origin};
    if (!lock_table_set(step->metadata, command->file, holder, command->lock_mode, command->queue,
                        command->share_holder))
        return command->share_holder == HOLDER_ROOT ? REFUSAL_LOCK_LIMIT : REFUSAL_LOCK_SHARE;
    step->change.lock = command->file;
    return REFUSAL_NONE;
}

static enum refusal change_cursor(struct apply_step *step)
{
    enum refusal refusal =
        cursor_table_apply(step->metadata, step->partition, step->command, &step->id);
    if (!refusal && step->command->type != COMMAND_MOVE_CURSOR)
        step->change = (struct change){.partition = step->partition->id, .lock = step->id};
    return refusal;
}

static enum refusal change_members(struct apply_step *step)
{
    switch (step->command->type) {
    case COMMAND_ADD_NODE:
        return membership_add(step->metadata, step->command, &step->id);
    case COMMAND_REMOVE_NODE:
        return membership_remove(step->metadata, step->command, &step->id);
    case COMMAND_RECORD_STORAGE:
        return membership_record_storage(step->metadata, step->command);
    case COMMAND_EXPEL_NODE:
        return membership_expel(step->metadata, step->command);
    default:
        step->change.every_partition = step->change.every_lock = true;
        return membership_recover(step->metadata, step->command);
    }
}

static const struct {
    enum refusal (*run)(struct apply_step *step);
    bool needs_partition;
} handlers[COMMAND_TYPE_COUNT] = {
    [COMMAND_CREATE_PARTITION] = {apply_create_partition, false},
    [COMMAND_REMOVE_PARTITION] = {apply_remove_partition, false},
    [COMMAND_CONFIGURE] = {apply_configure, false},
    [COMMAND_CREATE_FILE] = {apply_create_file, true},
    [COMMAND_REMOVE_FILE] = {apply_remove_file, true},
    [COMMAND_RENAME_FILE] = {apply_rename_file, true},
    [COMMAND_SET_ATTRIBUTES] = {apply_set_attributes, false},
    [COMMAND_REASSIGN] = {apply_reassign, true},
    [COMMAND_PREFER_LEADER] = {apply_prefer_leader, true},
    [COMMAND_REGISTER] = {apply_register_node, false},
    [COMMAND_SET_NODE_STATE] = {apply_set_node_state, false},
    [COMMAND_SET_EXPIRY] = {apply_set_expiry, false},
    [COMMAND_SET_FULL] = {apply_set_full, false},
    [COMMAND_DRAIN] = {apply_drain, true},
    [COMMAND_ALTER_ISR] = {apply_alter_isr, true},
    [COMMAND_HAND_OVER] = {apply_hand_over, true},
    [COMMAND_ELECT_RECOVERED] = {apply_elect_recovered, true},
    [COMMAND_FINISH_MOVE] = {apply_finish_move, true},
    [COMMAND_SUSPECT] = {apply_suspect, true},
    [COMMAND_ROTATE_FILE] = {apply_rotate_file, true},
    [COMMAND_EXPIRE_FILE] = {apply_expire_file, true},
    [COMMAND_LOCK] = {set_lock, false},
    [COMMAND_CREATE_CURSOR] = {change_cursor, true},
    [COMMAND_MOVE_CURSOR] = {change_cursor, true},
    [COMMAND_SET_CURSOR] = {change_cursor, true},
    [COMMAND_REMOVE_CURSOR] = {change_cursor, true},
    [COMMAND_ADD_NODE] = {change_members, false},
    [COMMAND_REMOVE_NODE] = {change_members, false},
    [COMMAND_RECORD_STORAGE] = {change_members, false},
    [COMMAND_EXPEL_NODE] = {change_members, false},
    [COMMAND_RECOVER] = {change_members, false},
    [COMMAND_END_REMOVED_FILE] = {apply_end_removed_file, true},
};

/* Whether a command is new and from its node's present incarnation, which a registration begins. */
static bool admit(struct meta_node *origin, const struct command *command)
{
    if (command->type != COMMAND_REGISTER)
        return command->incarnation == origin->incarnation &&
               command->serial > origin->outcomes[command->slot].serial;

    if (command->incarnation <= origin->incarnation ||
        (origin->storage_id && origin->storage_id != command->storage_id))
        return false;
    origin->incarnation = command->incarnation;
    memset(origin->outcomes, 0, origin->outcome_count * sizeof *origin->outcomes);
    origin->outcome_count = 0;
    return true;
}

/* A node loses its locks when it is fenced, stops or starts again. Its fencing token rises, so that
 * leaders refuse the batches that it wrote under them. */
static void release_locks(struct apply_step *step, nodeset was_live)
{
    nodeset gone = was_live & ~step->metadata->live;
    if (step->command->type == COMMAND_REGISTER)
        gone |= nodeset_of(step->command->origin);
    if (gone)
        lock_table_drop(step->metadata, gone);
    NODESET_FOREACH(id, gone & step->metadata->members)
        step->metadata->nodes[id]->fencing_token += !step->command->format_1;
    step->change.every_lock |= gone || was_live != step->metadata->live;
}

struct change metadata_apply(struct metadata *metadata, uint64_t index,
                             const struct command *command)
{
    assert(command->type < COMMAND_TYPE_COUNT && command->slot < COMMAND_SLOTS);
    metadata->index = index;
    struct meta_node *origin = metadata->nodes[command->origin];
    if (!origin || origin->lost || !admit(origin, command))
        return (struct change){0};

    nodeset was_live = metadata->live;
    struct apply_step step = {
        .metadata = metadata,
        .command = command,
        .partition = metadata_partition(metadata, command->partition),
    };
    enum refusal refusal = handlers[command->type].needs_partition && !step.partition
                               ? REFUSAL_NO_PARTITION
                               : handlers[command->type].run(&step);
    origin->outcomes[command->slot] = (struct outcome){command->serial, refusal, step.id};
    origin->outcome_count = MAX(origin->outcome_count, command->slot + 1);
    release_locks(&step, was_live);
    return step.change;
}
