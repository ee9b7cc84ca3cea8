#include "replication/metadata/apply.h"

#include "replication/base/clock.h"
#include "replication/metadata/cursor_files.h"
#include "replication/metadata/election.h"
#include "replication/metadata/lock_table.h"
#include "replication/metadata/membership.h"
#include "replication/metadata/move.h"
#include "replication/metadata/rotation_chain.h"

enum { PERMISSION_BITS = 07777, STICKY_BIT = 01000 };

/* One command on its way through. A handler makes every check before its first change. */
struct step {
    struct metadata *metadata;
    const struct command *command;
    struct meta_partition *partition; /* The one that the command names by id, if it exists. */
    struct change change;
    uint64_t id; /* For the outcome. */
};

static struct attributes new_attributes(const struct command *command)
{
    struct attributes attributes = command->attributes;
    attributes.mode &= PERMISSION_BITS;
    attributes.atime_ns = attributes.mtime_ns = attributes.ctime_ns = command->time_ns;
    return attributes;
}

static void touch_directory(struct attributes *directory, const struct command *command)
{
    directory->mtime_ns = directory->ctime_ns = command->time_ns;
}

/* The replication factor that a command sets, or 0. */
static uint32_t given_factor(const struct command *command)
{
    bool given = command->patch.given & 1U << SETTING_REPLICATION_FACTOR;
    return given ? (uint32_t)command->patch.value[SETTING_REPLICATION_FACTOR] : 0;
}

static enum refusal check_replicas(const struct metadata *metadata, const struct command *command)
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

static enum refusal check_factor(const struct metadata *metadata, const struct command *command)
{
    uint32_t factor = given_factor(command);
    if (factor > nodeset_count(metadata_hosts(metadata)))
        return REFUSAL_TOO_FEW_NODES;
    if (factor && command->replica_count && factor != command->replica_count)
        return REFUSAL_FACTOR_DIFFERS;
    return REFUSAL_NONE;
}

static enum refusal create_partition(struct step *step)
{
    struct metadata *metadata = step->metadata;
    const struct command *command = step->command;
    if (!metadata_valid_partition_name(command->name))
        return REFUSAL_PARTITION_NAME;
    const struct meta_partition *existing = metadata_partition_named(metadata, command->name);
    if (existing) {
        step->id = existing->id;
        return REFUSAL_EXISTS;
    }
    if (HASH_CNT(by_id, metadata->partitions) >= PARTITIONS_MAX ||
        metadata->next_partition_id > PARTITION_ID_MAX)
        return REFUSAL_PARTITION_LIMIT;
    enum refusal refusal = check_replicas(metadata, command);
    if (!refusal)
        refusal = check_factor(metadata, command);
    if (refusal)
        return refusal;

    struct meta_partition *partition = memory_zeroed(sizeof *partition);
    partition->id = metadata->next_partition_id++;
    partition->created_index = metadata->index;
    partition->attributes = new_attributes(command);
    partition->settings =
        metadata_defaults(metadata, MAX(command->replica_count, given_factor(command)));
    settings_apply(&partition->settings, &command->patch);

    struct leadership *leadership = &partition->leadership;
    leadership->replica_count = command->replica_count;
    memcpy(leadership->replicas, command->replicas, sizeof command->replicas);
    if (!command->replica_count)
        election_place(metadata, (uint32_t)partition->settings.value[SETTING_REPLICATION_FACTOR],
                       leadership);
    election_begin(metadata, partition);

    metadata_add_partition(metadata, partition, command->name);
    touch_directory(&metadata->root, command);
    step->id = step->change.partition = partition->id;
    return REFUSAL_NONE;
}

static enum refusal remove_partition(struct step *step)
{
    struct meta_partition *partition =
        metadata_partition_named(step->metadata, step->command->name);
    if (!partition)
        return REFUSAL_NO_PARTITION;
    if (partition->files)
        return REFUSAL_NOT_EMPTY;

    step->change.partition = partition->id;
    step->change.every_lock = partition->cursors;
    metadata_remove_partition(step->metadata, partition);
    touch_directory(&step->metadata->root, step->command);
    return REFUSAL_NONE;
}

static enum refusal configure(struct step *step)
{
    const struct command *command = step->command;
    uint32_t factor = given_factor(command);
    if (!command->partition) {
        if (factor > nodeset_count(metadata_hosts(step->metadata)))
            return REFUSAL_TOO_FEW_NODES;
        settings_apply(&step->metadata->defaults, &command->patch);
        return REFUSAL_NONE;
    }

    struct meta_partition *partition = step->partition;
    if (!partition)
        return REFUSAL_NO_PARTITION;
    if (factor && factor != partition->settings.value[SETTING_REPLICATION_FACTOR])
        return REFUSAL_FACTOR_DIFFERS;
    settings_apply(&partition->settings, &command->patch);
    partition->leadership.partition_epoch++;
    election_review(step->metadata, partition);
    step->change.partition = partition->id;
    return REFUSAL_NONE;
}

static enum refusal create_file(struct step *step)
{
    const struct command *command = step->command;
    if (!metadata_valid_file_name(command->name))
        return REFUSAL_FILE_NAME;
    const struct meta_file *existing = metadata_file_named(step->partition, command->name);
    if (existing) {
        step->id = existing->id;
        return REFUSAL_EXISTS;
    }
    if (HASH_CNT(by_id, step->metadata->files) >= FILES_MAX)
        return REFUSAL_FILE_LIMIT;
    if (step->metadata->next_file_id > FILE_ID_MAX)
        return REFUSAL_ID_LIMIT;

    struct meta_file *file = memory_zeroed(sizeof *file);
    step->id = file->chain = file->id = step->metadata->next_file_id++;
    file->partition = step->partition;
    file->attributes = new_attributes(command);
    metadata_add_file(step->metadata, file, command->name);
    step->change.every_lock = cursor_files_on_create(step->metadata, file);
    touch_directory(&step->partition->attributes, command);
    return REFUSAL_NONE;
}

/* Finds the file that is to lose its name. */
static enum refusal find_deletable(struct step *step, struct meta_file **file)
{
    *file = metadata_file_named(step->partition, step->command->name);
    if (!*file)
        return REFUSAL_NO_FILE;
    step->id = (*file)->id;
    return step->partition->settings.value[SETTING_DELETE] ? REFUSAL_NONE : REFUSAL_DELETE_DISABLED;
}

static void delete_file(struct step *step, struct meta_file *file)
{
    step->change = (struct change){.partition = step->partition->id, .removed_file = file->id};
    cursor_files_on_remove(step->metadata, file);
    metadata_remove_file(step->metadata, file);
    touch_directory(&step->partition->attributes, step->command);
}

static enum refusal remove_file(struct step *step)
{
    struct meta_file *file;
    enum refusal refusal = find_deletable(step, &file);
    if (!refusal)
        delete_file(step, file);
    return refusal;
}

/* The caller's kernel checks this too, but another host may have taken the name since. */
static bool sticky_forbids(const struct meta_file *file, uint32_t uid)
{
    const struct attributes *directory = &file->partition->attributes;
    return directory->mode & STICKY_BIT && uid != 0 && uid != directory->uid &&
           uid != file->attributes.uid;
}

static enum refusal rename_file(struct step *step)
{
    const struct command *command = step->command;
    struct meta_file *file;
    enum refusal refusal = find_deletable(step, &file);
    if (refusal)
        return refusal;
    if (!metadata_valid_file_name(command->new_name))
        return REFUSAL_FILE_NAME;
    struct meta_file *target = metadata_file_named(step->partition, command->new_name);
    if (target == file)
        return REFUSAL_NONE;
    if (target && !command->replace)
        return REFUSAL_WOULD_REPLACE;
    if (target && sticky_forbids(target, command->uid))
        return REFUSAL_STICKY;

    if (target)
        delete_file(step, target);
    metadata_rename_file(file, command->new_name);
    step->change.every_lock = cursor_files_on_rename(step->metadata, file);
    file->attributes.ctime_ns = command->time_ns;
    touch_directory(&step->partition->attributes, command);
    return REFUSAL_NONE;
}

static enum refusal set_attributes(struct step *step)
{
    const struct command *command = step->command;
    struct attributes *target = &step->metadata->root;
    if (command->file) {
        struct meta_file *file = metadata_file(step->metadata, command->file);
        if (!file)
            return REFUSAL_NO_FILE;
        if (command->changed & ATTRIBUTE_MTIME)
            file->mtime_size = command->size;
        target = &file->attributes;
    } else if (command->partition) {
        if (!step->partition)
            return REFUSAL_NO_PARTITION;
        target = &step->partition->attributes;
    }

    if (command->changed & ATTRIBUTE_MODE)
        target->mode = command->attributes.mode & PERMISSION_BITS;
    if (command->changed & ATTRIBUTE_UID)
        target->uid = command->attributes.uid;
    if (command->changed & ATTRIBUTE_GID)
        target->gid = command->attributes.gid;
    if (command->changed & ATTRIBUTE_ATIME)
        target->atime_ns = command->attributes.atime_ns;
    if (command->changed & ATTRIBUTE_MTIME)
        target->mtime_ns = command->attributes.mtime_ns;
    target->ctime_ns = command->time_ns;
    return REFUSAL_NONE;
}

static enum refusal prefer_leader(struct step *step)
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

static enum refusal begin_move(struct step *step, const struct placement *target)
{
    if (!move_begin(step->metadata, step->partition, target))
        return REFUSAL_MOVE_TOO_WIDE;
    step->change.partition = step->partition->id;
    return REFUSAL_NONE;
}

static enum refusal reassign(struct step *step)
{
    const struct command *command = step->command;
    struct placement target = {.count = command->replica_count};
    memcpy(target.nodes, command->replicas, sizeof target.nodes);
    enum refusal refusal =
        target.count ? check_replicas(step->metadata, command) : REFUSAL_REPLICAS;
    return refusal ? refusal : begin_move(step, &target);
}

static enum refusal drain(struct step *step)
{
    struct placement target;
    bool wanted = move_plan_drain(step->metadata, &step->partition->leadership, &target);
    return wanted ? begin_move(step, &target) : REFUSAL_OUTDATED;
}

static void review_all(struct step *step)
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

static enum refusal register_node(struct step *step)
{
    struct metadata *metadata = step->metadata;
    const struct command *command = step->command;
    struct meta_node *node = metadata->nodes[command->origin];
    node->storage_id = command->storage_id;
    node->certificate_expiry_s = command->certificate_expiry_s;
    node->state = NODE_LIVE;
    node->awaited = false;
    if (!command->format_1)
        cursor_table_upgrade(metadata);
    metadata_derive_node_sets(metadata);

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

static enum refusal set_node_state(struct step *step)
{
    const struct command *command = step->command;
    struct meta_node *node = step->metadata->nodes[command->node];
    if (!node || node->incarnation != command->node_incarnation || node->state == NODE_STOPPED)
        return REFUSAL_OUTDATED;

    node->state = command->state;
    review_all(step);
    return REFUSAL_NONE;
}

static enum refusal set_expiry(struct step *step)
{
    struct meta_node *node = step->metadata->nodes[step->command->origin];
    node->certificate_expiry_s = step->command->certificate_expiry_s;
    return REFUSAL_NONE;
}

static enum refusal set_full(struct step *step)
{
    step->metadata->nodes[step->command->origin]->full = step->command->full;
    review_all(step);
    return REFUSAL_NONE;
}

static bool from_current_leader(const struct step *step)
{
    const struct leadership *leadership = &step->partition->leadership;
    return step->command->partition_epoch == leadership->partition_epoch &&
           step->command->origin == leadership->leader;
}

static enum refusal alter_isr(struct step *step)
{
    const struct leadership *leadership = &step->partition->leadership;
    nodeset isr = step->command->isr;
    nodeset eligible =
        leadership_replicas(leadership) & step->metadata->live & ~step->metadata->full;
    if (!from_current_leader(step) || !nodeset_has(isr, leadership->leader) ||
        (isr & ~leadership->isr & ~eligible))
        return REFUSAL_OUTDATED;

    election_set_isr(step->metadata, step->partition, isr);
    step->change.partition = step->partition->id;
    return REFUSAL_NONE;
}

static enum refusal hand_over(struct step *step)
{
    if (!from_current_leader(step) ||
        !nodeset_has(step->partition->leadership.isr, step->command->node))
        return REFUSAL_OUTDATED;

    election_hand_over(step->metadata, step->partition, step->command->node);
    step->change.partition = step->partition->id;
    return REFUSAL_NONE;
}

static enum refusal elect_recovered(struct step *step)
{
    const struct command *command = step->command;
    const struct leadership *leadership = &step->partition->leadership;
    if (command->partition_epoch != leadership->partition_epoch || leadership->leader ||
        !nodeset_has(leadership_replicas(leadership) & step->metadata->live, command->node) ||
        (leadership->elr && !command->unclean))
        return REFUSAL_OUTDATED;
    if (leadership->leader_epoch == LEADER_EPOCH_MAX)
        return REFUSAL_EPOCH_LIMIT;

    cursor_table_on_recovery(step->metadata, step->partition, command);
    rotation_chain_on_recovery(step->partition, command->offset);
    election_elect_recovered(step->metadata, step->partition, command->node, command->unclean);
    step->change.every_lock = step->partition->cursors;
    step->change.partition = step->partition->id;
    return REFUSAL_NONE;
}

static enum refusal finish_move(struct step *step)
{
    struct meta_partition *partition = step->partition;
    if (!from_current_leader(step) || move_finisher(step->metadata, &partition->leadership,
                                                    &partition->settings) != step->command->origin)
        return REFUSAL_OUTDATED;

    move_finish(step->metadata, partition);
    step->change.partition = partition->id;
    return REFUSAL_NONE;
}

static enum refusal suspect(struct step *step)
{
    node_id origin = step->command->origin;
    if (leadership_slot(&step->partition->leadership, origin) < 0)
        return REFUSAL_NOT_REPLICA;

    election_reset_replica(step->metadata, step->partition, origin, step->metadata->index, true);
    step->change.partition = step->partition->id;
    return REFUSAL_NONE;
}

/* The file that a leader names, or NULL if its view is out of date. */
static struct meta_file *leaders_file(const struct step *step, bool rotated)
{
    struct meta_file *file = metadata_file(step->metadata, step->command->file);
    bool found = file && file->partition == step->partition && file->rotated == rotated;
    return found && from_current_leader(step) ? file : NULL;
}

static enum refusal rotate_file(struct step *step)
{
    const struct command *command = step->command;
    struct meta_file *file = leaders_file(step, false);
    if (!file)
        return REFUSAL_OUTDATED;
    if (HASH_CNT(by_id, step->metadata->files) >= FILES_MAX)
        return REFUSAL_FILE_LIMIT;
    if (step->metadata->next_file_id > FILE_ID_MAX)
        return REFUSAL_ID_LIMIT;

    struct rotation rotation = {
        .time_ms = command->time_ns / NS_PER_MS,
        .closed_ms = MAX(command->time_ns / NS_PER_MS, 0) + command->margin_ms,
        .epoch = step->partition->leadership.leader_epoch,
        .size = command->size,
        .end_offset = command->offset,
    };
    struct meta_file *successor = rotation_chain_rotate(step->metadata, file, rotation);
    if (command->format_1)
        file->rotation.closed_ms = file->rotation.time_ms;
    struct attributes *fresh = &successor->attributes;
    fresh->atime_ns = fresh->mtime_ns = fresh->ctime_ns = command->time_ns;
    file->attributes.ctime_ns = command->time_ns;
    touch_directory(&step->partition->attributes, command);
    step->id = successor->id;
    step->change.partition = step->partition->id;
    return REFUSAL_NONE;
}

/* Retention is a setting of its own, which delete.enable does not overrule. */
static enum refusal expire_file(struct step *step)
{
    struct meta_file *file = leaders_file(step, true);
    if (!file)
        return REFUSAL_OUTDATED;
    delete_file(step, file);
    return REFUSAL_NONE;
}

static enum refusal end_removed_file(struct step *step)
{
    if (!from_current_leader(step))
        return REFUSAL_OUTDATED;
    cursor_files_on_end(step->metadata, step->partition, step->command);
    return REFUSAL_NONE;
}

static enum refusal set_lock(struct step *step)
{
    const struct command *command = step->command;
    if (!nodeset_has(step->metadata->live, command->origin))
        return REFUSAL_OUTDATED;
    if (!lock_table_set(step->metadata, command->file, command->origin, command->lock_mode,
                        command->queue))
        return REFUSAL_LOCK_LIMIT;
    step->change.lock = command->file;
    return REFUSAL_NONE;
}

static enum refusal change_cursor(struct step *step)
{
    enum refusal refusal =
        cursor_table_apply(step->metadata, step->partition, step->command, &step->id);
    if (!refusal && step->command->type != COMMAND_MOVE_CURSOR)
        step->change.lock = step->id;
    return refusal;
}

static enum refusal change_members(struct step *step)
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
    enum refusal (*run)(struct step *step);
    bool needs_partition;
} handlers[COMMAND_TYPE_COUNT] = {
    [COMMAND_CREATE_PARTITION] = {create_partition, false},
    [COMMAND_REMOVE_PARTITION] = {remove_partition, false},
    [COMMAND_CONFIGURE] = {configure, false},
    [COMMAND_CREATE_FILE] = {create_file, true},
    [COMMAND_REMOVE_FILE] = {remove_file, true},
    [COMMAND_RENAME_FILE] = {rename_file, true},
    [COMMAND_SET_ATTRIBUTES] = {set_attributes, false},
    [COMMAND_REASSIGN] = {reassign, true},
    [COMMAND_PREFER_LEADER] = {prefer_leader, true},
    [COMMAND_REGISTER] = {register_node, false},
    [COMMAND_SET_NODE_STATE] = {set_node_state, false},
    [COMMAND_SET_EXPIRY] = {set_expiry, false},
    [COMMAND_SET_FULL] = {set_full, false},
    [COMMAND_DRAIN] = {drain, true},
    [COMMAND_ALTER_ISR] = {alter_isr, true},
    [COMMAND_HAND_OVER] = {hand_over, true},
    [COMMAND_ELECT_RECOVERED] = {elect_recovered, true},
    [COMMAND_FINISH_MOVE] = {finish_move, true},
    [COMMAND_SUSPECT] = {suspect, true},
    [COMMAND_ROTATE_FILE] = {rotate_file, true},
    [COMMAND_EXPIRE_FILE] = {expire_file, true},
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
    [COMMAND_END_REMOVED_FILE] = {end_removed_file, true},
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
    memset(origin->outcomes, 0, sizeof origin->outcomes);
    return true;
}

/* Locks do not outlast a node's presence, nor pass to its next incarnation. */
static void release_locks(struct step *step, nodeset was_live)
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
    metadata->index = index;
    struct meta_node *origin = metadata->nodes[command->origin];
    if (!origin || origin->lost || !admit(origin, command))
        return (struct change){0};

    nodeset was_live = metadata->live;
    struct step step = {
        .metadata = metadata,
        .command = command,
        .partition = metadata_partition(metadata, command->partition),
    };
    enum refusal refusal = handlers[command->type].needs_partition && !step.partition
                               ? REFUSAL_NO_PARTITION
                               : handlers[command->type].run(&step);
    origin->outcomes[command->slot] = (struct outcome){command->serial, refusal, step.id};
    release_locks(&step, was_live);
    return step.change;
}
