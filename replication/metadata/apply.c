#include "replication/metadata/apply.h"

#include "replication/metadata/apply_handlers.h"
#include "replication/metadata/cursor_table.h"
#include "replication/metadata/membership.h"
#include "replication/metadata/rights.h"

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
    case COMMAND_MOVE_NODE:
        return membership_move(step->metadata, step->command);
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
    [COMMAND_LOCK] = {apply_lock, false},
    [COMMAND_CREATE_CURSOR] = {change_cursor, true},
    [COMMAND_MOVE_CURSOR] = {change_cursor, true},
    [COMMAND_SET_CURSOR] = {change_cursor, true},
    [COMMAND_REMOVE_CURSOR] = {change_cursor, true},
    [COMMAND_ADD_NODE] = {change_members, false},
    [COMMAND_REMOVE_NODE] = {change_members, false},
    [COMMAND_MOVE_NODE] = {change_members, false},
    [COMMAND_RECORD_STORAGE] = {change_members, false},
    [COMMAND_EXPEL_NODE] = {change_members, false},
    [COMMAND_RECOVER] = {change_members, false},
    [COMMAND_END_REMOVED_FILE] = {apply_end_removed_file, true},
    [COMMAND_END_GRACE] = {apply_end_grace, false},
    [COMMAND_ADD_CLIENT] = {apply_add_client, false},
    [COMMAND_SET_CLIENT] = {apply_set_client, false},
    [COMMAND_REMOVE_CLIENT] = {apply_remove_client, false},
    [COMMAND_END_SESSION] = {apply_end_session, false},
    [COMMAND_IMPORT] = {apply_import, false},
    [COMMAND_ADD_REPLICA] = {apply_add_replica, true},
};

static struct apply_step begin_step(struct metadata *metadata, const struct command *command)
{
    return (struct apply_step){.metadata = metadata,
                               .command = command,
                               .partition = metadata_partition(metadata, command->partition)};
}

static enum refusal run_handler(struct apply_step *step)
{
    enum command_type type = step->command->type;
    if (handlers[type].needs_partition && !step->partition)
        return REFUSAL_NO_PARTITION;
    enum refusal refusal = apply_check_import(step);
    return refusal ? refusal : handlers[type].run(step);
}

static struct change end_step(struct apply_step *step, enum refusal refusal)
{
    step->change.result = refusal ? CHANGE_REFUSED : CHANGE_DONE;
    return step->change;
}

struct change metadata_repeat(struct metadata *metadata, const struct command *command)
{
    assert(command->accepted);
    struct apply_step step = begin_step(metadata, command);
    return end_step(&step, run_handler(&step));
}

/* A registration has no outcome: the client sees its session, or the lack of one. */
static struct change apply_from_client(struct metadata *metadata, const struct command *command)
{
    const struct meta_client *client = client_table_find(metadata, command->client);
    struct apply_step step = begin_step(metadata, command);
    if (!client || client->removed)
        return (struct change){0};
    if (command->type == COMMAND_REGISTER)
        return end_step(&step, apply_register_session(&step));

    struct meta_session *session = client_table_session(metadata, client->id, command->mount_id);
    if (!session || session->fencing_token != command->session_token ||
        session->incarnation != command->incarnation || command->slot >= SESSION_SLOTS ||
        command->serial <= session->outcomes[command->slot].serial)
        return (struct change){0};

    enum refusal refusal = rights_check(metadata, client, command);
    if (!refusal)
        refusal =
            command->type == COMMAND_SET_EXPIRY ? apply_client_expiry(&step) : run_handler(&step);
    if (refusal || command->type != COMMAND_END_SESSION) {
        session->outcomes[command->slot] = (struct outcome){command->serial, refusal, step.id};
        session->outcome_count = MAX(session->outcome_count, command->slot + 1);
    }
    return end_step(&step, refusal);
}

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
    return true;
}

/* A resumed mount looks in the slots for what became of its commands, so its registration leaves
 * them all as they are. A new mount starts with none. */
static void record_outcome(struct meta_node *origin, const struct apply_step *step,
                           enum refusal refusal)
{
    const struct command *command = step->command;
    if (step->resumes_mount)
        return;
    if (command->type == COMMAND_REGISTER) {
        memset(origin->outcomes, 0, origin->outcome_count * sizeof *origin->outcomes);
        origin->outcome_count = 0;
    }
    origin->outcomes[command->slot] = (struct outcome){command->serial, refusal, step->id};
    origin->outcome_count = MAX(origin->outcome_count, command->slot + 1);
}

struct change metadata_apply(struct metadata *metadata, uint64_t index,
                             const struct command *command)
{
    assert(command->type < COMMAND_TYPE_COUNT && command->slot < COMMAND_SLOTS);
    metadata->index = index;
    if (command->client)
        return apply_from_client(metadata, command);
    struct meta_node *origin = metadata->nodes[command->origin];
    if (!origin || origin->lost || command->origin_lap != metadata->numbers.laps[command->origin] ||
        !admit(origin, command))
        return (struct change){0};

    nodeset was_live = metadata->live;
    nodeset was_kept = metadata->members & ~metadata->lost;
    struct apply_step step = begin_step(metadata, command);
    step.resumes_mount = command->type == COMMAND_REGISTER && command->mount_id &&
                         command->mount_id == origin->mount_id;
    enum refusal refusal = run_handler(&step);
    record_outcome(origin, &step, refusal);
    if (!refusal)
        apply_locks_follow_nodes(&step, was_live, was_kept);
    return end_step(&step, refusal);
}
