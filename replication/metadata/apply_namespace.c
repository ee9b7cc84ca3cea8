/* The commands that make, change and remove partitions and files. */
#include "replication/base/clock.h"
#include "replication/base/text.h"
#include "replication/metadata/apply_handlers.h"
#include "replication/metadata/cursor_files.h"
#include "replication/metadata/election.h"
#include "replication/metadata/rotation_chain.h"

enum { PERMISSION_BITS = 07777, STICKY_BIT = 01000 };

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

static enum refusal check_factor(const struct metadata *metadata, const struct command *command)
{
    uint32_t factor = given_factor(command);
    if (factor > nodeset_count(metadata_hosts(metadata)))
        return REFUSAL_TOO_FEW_NODES;
    if (factor && command->replica_count && factor != command->replica_count)
        return REFUSAL_FACTOR_DIFFERS;
    return REFUSAL_NONE;
}

/* The cluster does not overrule what a user has said about a partition's replicas. */
static void note_choices(struct automatic_placement *automatic, const struct command *command)
{
    if (command->format_1 || given_factor(command))
        *automatic = (struct automatic_placement){.move_bytes = automatic->move_bytes};
    else if (automatic->factor && command->patch.given & 1U << SETTING_MIN_ISR)
        automatic->keeps_min_isr = true;
}

static uint64_t kept_ms(const struct partition_settings *settings)
{
    return settings->value[SETTING_RETENTION_MS] ? settings->value[SETTING_RETENTION_MS] : NEVER;
}

static bool is_locked(const struct partition_settings *settings)
{
    return settings->value[SETTING_RETENTION_LOCK];
}

/* Whether the settings agree with retention.lock once they are patched. Only a partition that
 * exists is `bound` by the lock that it has: the defaults hold no records. */
static enum refusal check_lock(const struct partition_settings *before,
                               const struct settings_patch *patch, bool bound)
{
    struct partition_settings after = *before;
    settings_apply(&after, patch);
    if (bound && is_locked(before) && (!is_locked(&after) || kept_ms(&after) < kept_ms(before)))
        return REFUSAL_LOCKED_SETTING;
    if (!is_locked(&after))
        return REFUSAL_NONE;
    if (settings_allow_removal(patch))
        return REFUSAL_LOCKED_SETTING;
    return after.value[SETTING_RETENTION_BYTES] ? REFUSAL_LOCK_WITH_BYTES : REFUSAL_NONE;
}

/* Applies the command's patch, and puts what that changes in the history. */
static void change_settings(struct apply_step *step, struct partition_settings *settings,
                            const char *verb, const char *name)
{
    const struct partition_settings before = *settings;
    settings_apply(settings, &step->command->patch);
    struct buffer text = {0};
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (settings->value[setting] == before.value[setting])
            continue;
        buffer_format(&text, "%s%s=", text.size ? ", " : "", settings_name(setting));
        settings_format_value(&text, setting, settings->value[setting]);
        if (settings_valid(setting, before.value[setting])) {
            buffer_format(&text, " (was ");
            settings_format_value(&text, setting, before.value[setting]);
            buffer_format(&text, ")");
        }
    }
    if (text.size)
        history_add(&step->metadata->history, HISTORY_CHANGES, step->command, "%s %s: %s", verb,
                    name, (const char *)text.data);
    buffer_free(&text);
}

enum refusal apply_create_partition(struct apply_step *step)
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
    if (!shares_allow(&metadata->shares.partitions, command->share_holder))
        return REFUSAL_PARTITION_SHARE;
    enum refusal refusal = apply_check_replicas(metadata, command);
    if (!refusal)
        refusal = check_factor(metadata, command);
    if (!refusal)
        refusal = check_lock(&metadata->defaults, &command->patch, false);
    if (refusal)
        return refusal;

    struct meta_partition *partition = memory_zeroed(sizeof *partition);
    partition->id = metadata->next_partition_id++;
    partition->created_index = metadata->index;
    partition->attributes = new_attributes(command);
    partition->settings =
        metadata_defaults(metadata, MAX(command->replica_count, given_factor(command)));
    change_settings(step, &partition->settings, "create", command->name);

    struct leadership *leadership = &partition->leadership;
    leadership->replica_count = command->replica_count;
    memcpy(leadership->replicas, command->replicas, sizeof command->replicas);
    if (!command->replica_count)
        election_place(metadata, (uint32_t)partition->settings.value[SETTING_REPLICATION_FACTOR],
                       leadership);
    leadership->automatic.factor = command->replica_count ? 0 : leadership->replica_count;
    note_choices(&leadership->automatic, command);
    election_begin(metadata, partition);

    metadata_add_partition(metadata, partition, command->name);
    touch_directory(&metadata->root, command);
    step->id = step->change.partition = partition->id;
    return REFUSAL_NONE;
}

enum refusal apply_remove_partition(struct apply_step *step)
{
    struct meta_partition *partition =
        metadata_partition_named(step->metadata, step->command->name);
    if (!partition)
        return REFUSAL_NO_PARTITION;
    if (is_locked(&partition->settings))
        return REFUSAL_RETENTION_LOCKED;
    if (partition->files)
        return REFUSAL_NOT_EMPTY;

    history_add(&step->metadata->history, HISTORY_CHANGES, step->command, "rmdir %s",
                partition->name);
    step->change.partition = partition->id;
    step->change.every_lock = partition->cursors;
    metadata_remove_partition(step->metadata, partition);
    touch_directory(&step->metadata->root, step->command);
    return REFUSAL_NONE;
}

enum refusal apply_configure(struct apply_step *step)
{
    const struct command *command = step->command;
    uint32_t factor = given_factor(command);
    if (!command->partition) {
        if (factor > nodeset_count(metadata_hosts(step->metadata)))
            return REFUSAL_TOO_FEW_NODES;
        enum refusal refusal = check_lock(&step->metadata->defaults, &command->patch, false);
        if (!refusal)
            change_settings(step, &step->metadata->defaults, "set", ".cluster/config");
        return refusal;
    }

    struct meta_partition *partition = step->partition;
    if (!partition)
        return REFUSAL_NO_PARTITION;
    if (factor && factor != partition->settings.value[SETTING_REPLICATION_FACTOR])
        return REFUSAL_FACTOR_DIFFERS;
    enum refusal refusal = check_lock(&partition->settings, &command->patch, true);
    if (refusal)
        return refusal;
    change_settings(step, &partition->settings, "set", partition->name);
    note_choices(&partition->leadership.automatic, command);

    /* This also voids any expiry that the leader has proposed under the old settings. */
    partition->leadership.partition_epoch++;
    election_review(step->metadata, partition);
    step->change.partition = partition->id;
    return REFUSAL_NONE;
}

enum refusal apply_create_file(struct apply_step *step)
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
    if (!shares_allow(&step->metadata->shares.files, command->share_holder))
        return REFUSAL_FILE_SHARE;

    struct meta_file *file = memory_zeroed(sizeof *file);
    step->id = file->chain = file->id = step->metadata->next_file_id++;
    file->partition = step->partition;
    file->attributes = new_attributes(command);
    file->client = command->client;
    metadata_add_file(step->metadata, file, command->name);
    cursor_files_on_create(step->metadata, file);
    step->change.named_file = file->id;
    touch_directory(&step->partition->attributes, command);
    return REFUSAL_NONE;
}

/* Finds the file that is to lose its name. */
static enum refusal find_deletable(struct apply_step *step, struct meta_file **file)
{
    *file = metadata_file_named(step->partition, step->command->name);
    if (!*file)
        return REFUSAL_NO_FILE;
    step->id = (*file)->id;
    if (is_locked(&step->partition->settings))
        return REFUSAL_RETENTION_LOCKED;
    return step->partition->settings.value[SETTING_DELETE] ? REFUSAL_NONE : REFUSAL_DELETE_DISABLED;
}

void apply_delete_file(struct apply_step *step, struct meta_file *file, const char *verb)
{
    history_add(&step->metadata->history, HISTORY_REMOVED_FILES, step->command, "%s %s/%s", verb,
                step->partition->name, text_escape(file->name).text);
    step->change = (struct change){
        .partition = step->partition->id,
        .removed = {file->id, file->chain, file->attributes, file->start_offset,
                    file->rotated ? file->rotation.end_offset : 0},
    };
    cursor_files_on_remove(step->metadata, file);
    metadata_remove_file(step->metadata, file);
    touch_directory(&step->partition->attributes, step->command);
}

enum refusal apply_remove_file(struct apply_step *step)
{
    struct meta_file *file;
    enum refusal refusal = find_deletable(step, &file);
    if (refusal)
        return refusal;
    apply_delete_file(step, file, "remove");
    if (import_unfinished(step->partition->import.state))
        step->partition->import.state = IMPORT_SPOILED;
    return REFUSAL_NONE;
}

/* The caller's kernel checks this too, but another host may have taken the name since. */
static bool sticky_forbids(const struct meta_file *file, uint32_t uid)
{
    const struct attributes *directory = &file->partition->attributes;
    return directory->mode & STICKY_BIT && uid != 0 && uid != directory->uid &&
           uid != file->attributes.uid;
}

/* Appends to a rotated file go to the live one of its chain. So it cannot stand in for a live file,
 * and takes none under any name once its own live file has been removed. */
static bool rotation_forbids(const struct metadata *metadata, const struct meta_file *file,
                             const struct meta_file *target)
{
    return file->rotated &&
           ((target && !target->rotated) || !rotation_chain_live(metadata, file->chain));
}

/* Release 1.0.0 kept none, and nodes must agree whether they have its snapshot or its commands. */
static void note_former_name(const struct command *command, struct meta_file *file)
{
    if (!command->format_1)
        former_names_add(&file->former_names, file->name, file->rotated);
}

enum refusal apply_rename_file(struct apply_step *step)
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
    if (!command->format_1 && rotation_forbids(step->metadata, file, target))
        return REFUSAL_ROTATED;

    if (target)
        apply_delete_file(step, target, "replace");
    note_former_name(command, file);
    metadata_rename_file(file, command->new_name);
    cursor_files_on_rename(step->metadata, file);
    step->change.named_file = file->id;
    file->attributes.ctime_ns = command->time_ns;
    touch_directory(&step->partition->attributes, command);
    return REFUSAL_NONE;
}

/* Only root gives things away, so the new owner's share is not asked. `budget` is NULL for the
 * root, and for a file that counts against a client. */
static void change_owner(struct attributes *attributes, struct budget *budget, uint32_t uid)
{
    if (budget) {
        budget_remove(budget, attributes->uid, 1);
        budget_add(budget, uid, 1);
    }
    attributes->uid = uid;
}

enum refusal apply_set_attributes(struct apply_step *step)
{
    const struct command *command = step->command;
    struct attributes *target = &step->metadata->root;
    struct budget *counted_in = NULL;
    if (command->file) {
        struct meta_file *file = metadata_file(step->metadata, command->file);
        if (!file)
            return REFUSAL_NO_FILE;
        if (command->changed & ATTRIBUTE_MTIME)
            file->mtime_size = command->size;
        target = &file->attributes;
        counted_in = file->client ? NULL : &step->metadata->shares.files;
    } else if (command->partition) {
        if (!step->partition)
            return REFUSAL_NO_PARTITION;
        target = &step->partition->attributes;
        counted_in = &step->metadata->shares.partitions;
    }

    if (command->changed & ATTRIBUTE_MODE)
        target->mode = command->attributes.mode & PERMISSION_BITS;
    if (command->changed & ATTRIBUTE_UID)
        change_owner(target, counted_in, command->attributes.uid);
    if (command->changed & ATTRIBUTE_GID)
        target->gid = command->attributes.gid;
    if (command->changed & ATTRIBUTE_ATIME)
        target->atime_ns = command->attributes.atime_ns;
    if (command->changed & ATTRIBUTE_MTIME)
        target->mtime_ns = command->attributes.mtime_ns;
    target->ctime_ns = command->time_ns;
    return REFUSAL_NONE;
}

/* The file that a leader names, or NULL if its view is out of date. */
static struct meta_file *leaders_file(const struct apply_step *step, bool rotated)
{
    struct meta_file *file = metadata_file(step->metadata, step->command->file);
    bool found = file && file->partition == step->partition && file->rotated == rotated;
    return found && apply_from_current_leader(step) ? file : NULL;
}

enum refusal apply_rotate_file(struct apply_step *step)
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
    note_former_name(command, file);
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

/* Retention is a setting of its own, which delete.enable does not overrule. Commands can overtake
 * each other, and only the oldest file may go, or streams would pass a gap without a word. */
enum refusal apply_expire_file(struct apply_step *step)
{
    struct meta_file *file = leaders_file(step, true);
    if (!file || file != step->partition->rotated)
        return REFUSAL_OUTDATED;
    struct meta_partition *partition = step->partition;
    if (!step->command->format_1 && rotation_chain_intact(file))
        partition->expired_offset = MAX(partition->expired_offset, file->rotation.end_offset);
    apply_delete_file(step, file, "expire");
    return REFUSAL_NONE;
}

enum refusal apply_end_removed_file(struct apply_step *step)
{
    if (!apply_from_current_leader(step))
        return REFUSAL_OUTDATED;
    cursor_files_on_end(step->metadata, step->partition, step->command);
    return REFUSAL_NONE;
}
