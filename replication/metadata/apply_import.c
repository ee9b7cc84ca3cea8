/* COMMAND_IMPORT, by which `isrfs mirror` and `isrfs restore` make a partition like another, and
 * what such a partition refuses meanwhile.
 *
 * An import begins only on a partition that is new or empty, and never begins again once it has
 * ended. So it cannot put records into a log that people rely on. A mirror of a source with
 * retention.lock has the lock too, and is bound by it here: no step renames a file except to rotate
 * it, or removes one that retention could not. */
#include "replication/base/clock.h"
#include "replication/metadata/apply_handlers.h"
#include "replication/metadata/client_table.h"
#include "replication/metadata/cursor_files.h"
#include "replication/metadata/manifest.h"
#include "replication/metadata/rotation_chain.h"

/* As a rotation's epoch, it is below any unclean epoch: the file is not intact. */
enum { EPOCH_OF_CUT_FILE = NO_EPOCH - 1 };

static bool is_locked(const struct meta_partition *partition)
{
    return partition->settings.value[SETTING_RETENTION_LOCK];
}

/* Runs another command's handler, with these settings. */
static enum refusal run_with(struct apply_step *step, enum refusal (*run)(struct apply_step *step),
                             const struct manifest_head *head, struct settings_patch patch)
{
    const struct command *original = step->command;
    struct command command = *original;
    command.partition = step->partition ? step->partition->id : 0;
    command.attributes = head->attributes;
    command.patch = patch;
    step->command = &command;
    enum refusal refusal = run(step);
    step->command = original;
    return refusal;
}

static void set_directory(struct apply_step *step, const struct attributes *attributes)
{
    struct budget *partitions = &step->metadata->shares.partitions;
    budget_remove(partitions, step->partition->attributes.uid, 1);
    budget_add(partitions, attributes->uid, 1);
    step->partition->attributes = *attributes;
}

/* The source's settings come only with a whole copy, so that a part of one can be removed. */
static enum refusal begin(struct apply_step *step, const struct import_step *import)
{
    static const struct settings_patch removable = {
        .given = 1U << SETTING_RETENTION_LOCK | 1U << SETTING_DELETE,
        .value[SETTING_DELETE] = true,
    };
    struct metadata *metadata = step->metadata;
    const char *name = step->command->name;
    struct meta_partition *empty = step->partition = metadata_partition_named(metadata, name);
    if (empty && (empty->files || empty->cursors || empty->import.state || is_locked(empty)))
        return REFUSAL_EXISTS;
    if (metadata->next_file_id > FILE_ID_MAX)
        return REFUSAL_ID_LIMIT;
    enum refusal refusal =
        run_with(step, empty ? apply_configure : apply_create_partition, &import->head, removable);
    if (refusal)
        return refusal;

    bool mirror = import->action == IMPORT_BEGIN_MIRROR;
    const struct import_source *source = &import->head.source;
    step->partition = metadata_partition_named(metadata, name);
    step->partition->import = (struct import){
        .state = mirror ? IMPORT_FIRST_COPY : IMPORT_RESTORING,
        .source = *source,
        .gap_file = metadata->next_file_id++,
    };
    set_directory(step, &import->head.attributes);
    history_add(&metadata->history, HISTORY_CHANGES, step->command, "%s %s from %s of cluster %s",
                mirror ? "mirror" : "restore", name, source->name, source->cluster);
    return REFUSAL_NONE;
}

/* Files */

static struct meta_file *own_file(const struct apply_step *step, uint64_t id)
{
    struct meta_file *file = metadata_file(step->metadata, id);
    return file && file->partition == step->partition ? file : NULL;
}

static struct rotation rotation_of(const struct apply_step *step, const struct manifest_file *given)
{
    struct rotation rotation = given->rotation;
    rotation.index = step->metadata->index;
    rotation.epoch = given->cut ? EPOCH_OF_CUT_FILE : step->partition->leadership.leader_epoch;
    return rotation;
}

static enum refusal check_room(const struct metadata *metadata)
{
    if (HASH_CNT(by_id, metadata->files) >= FILES_MAX)
        return REFUSAL_FILE_LIMIT;
    return metadata->next_file_id > FILE_ID_MAX ? REFUSAL_ID_LIMIT : REFUSAL_NONE;
}

static enum refusal add_file(struct apply_step *step, const struct manifest_file *given)
{
    struct metadata *metadata = step->metadata;
    const struct meta_file *newest = rotation_chain_newest(metadata, given->chain);
    if (given->chain && !(newest && newest->chain == given->chain && newest->rotated &&
                          newest->partition == step->partition))
        return REFUSAL_OUTDATED;
    enum refusal refusal = check_room(metadata);
    if (refusal)
        return refusal;

    struct meta_file *file = memory_zeroed(sizeof *file);
    step->id = file->id = metadata->next_file_id++;
    file->partition = step->partition;
    file->source_id = given->source_id;
    file->source_chain = given->source_chain;
    file->attributes = given->attributes;
    file->client = given->client;
    file->mtime_size = given->mtime_size;
    file->chain = given->chain ? given->chain : file->id;
    file->start_offset = given->start_offset;
    file->rotated = given->rotated;
    if (given->rotated)
        file->rotation = rotation_of(step, given);
    file->former_names = given->former_names;
    metadata_add_file(metadata, file, given->name);
    if (given->chain) {
        static const struct former_names none;
        cursor_files_on_former_names(metadata, file, &none, false);
        cursor_files_on_former_names(metadata, file, &none, true);
        cursor_files_on_rename(metadata, file);
    } else {
        cursor_files_on_create(metadata, file);
    }
    step->change.named_file = file->id;
    return REFUSAL_NONE;
}

/* Under the lock its age counts from now, or an early date would let it be removed at once. */
static void rotate(struct apply_step *step, struct meta_file *file,
                   const struct manifest_file *given)
{
    struct rotation rotation = rotation_of(step, given);
    if (is_locked(step->partition))
        rotation.closed_ms = MAX(rotation.closed_ms, step->command->time_ns / NS_PER_MS);
    if (!given->successor) {
        rotation_chain_close(step->metadata, file, rotation);
        return;
    }
    struct meta_file *successor = rotation_chain_rotate(step->metadata, file, rotation);
    successor->source_id = given->successor;
    successor->source_chain = file->source_chain;
    file->rotation.time_ms = rotation.time_ms;
    step->id = successor->id;
}

static enum refusal change_file(struct apply_step *step, struct meta_file *file,
                                const struct manifest_file *given)
{
    bool rotates = given->rotated && !file->rotated;
    bool renames = strcmp(file->name, given->name) != 0;
    if (file->source_id != given->source_id || (file->rotated && !given->rotated) ||
        (given->successor && !(rotates && renames)))
        return REFUSAL_OUTDATED;
    if (renames && !rotates && is_locked(step->partition))
        return REFUSAL_RETENTION_LOCKED;
    enum refusal refusal = given->successor ? check_room(step->metadata) : REFUSAL_NONE;
    if (refusal)
        return refusal;

    struct budget *files = &step->metadata->shares.files;
    budget_remove(files, shares_holder(file->client, file->attributes.uid), 1);
    file->client = given->client;
    file->attributes = given->attributes;
    budget_add(files, shares_holder(file->client, file->attributes.uid), 1);
    file->mtime_size = given->mtime_size;
    file->start_offset = given->start_offset;
    struct former_names earlier = file->former_names;
    file->former_names = given->former_names;
    cursor_files_on_former_names(step->metadata, file, &earlier, false);
    if (rotates)
        rotate(step, file, given);
    else if (file->rotated)
        file->rotation.epoch = rotation_of(step, given).epoch;
    cursor_files_on_former_names(step->metadata, file, &earlier, true);
    if (renames) {
        metadata_rename_file(file, given->name);
        cursor_files_on_rename(step->metadata, file);
        step->change.named_file = file->id;
    }
    return REFUSAL_NONE;
}

static enum refusal put_file(struct apply_step *step, const struct import_step *import)
{
    struct meta_file *file = own_file(step, step->command->file);
    const struct meta_file *named = metadata_file_named(step->partition, import->file.name);
    if ((step->command->file && !file) || (named && named != file))
        return REFUSAL_OUTDATED;
    step->change.repeatable = true;
    enum refusal refusal =
        file ? change_file(step, file, &import->file) : add_file(step, &import->file);
    if (!refusal && step->partition->import.state == IMPORT_MIRROR)
        step->partition->import.state = IMPORT_UPDATING;
    return refusal;
}

static enum refusal remove_file(struct apply_step *step, const struct import_step *import)
{
    (void)import;
    struct meta_file *file = own_file(step, step->command->file);
    if (!file)
        return REFUSAL_OUTDATED;
    if (!import_may_remove(step->partition->settings.value, file->rotated ? &file->rotation : NULL,
                           step->command->time_ns / NS_PER_MS))
        return REFUSAL_RETENTION_LOCKED;
    apply_delete_file(step, file, "remove");
    step->change.repeatable = true;
    return REFUSAL_NONE;
}

/* Cursors and clients */

static enum refusal put_cursor(struct apply_step *step, const struct import_step *import)
{
    const struct manifest_cursor *given = &import->cursor;
    BUFFER_FOREACH(struct manifest_source, source, &given->sources) {
        if (!own_file(step, source->file))
            return REFUSAL_OUTDATED;
    }
    struct meta_cursor value = {
        .partition = step->partition,
        .owner = given->owner,
        .client = given->client,
        .offset = given->offset,
        .shaken = given->shaken,
        .overflowed = given->overflowed,
        .import_sum = given->import_sum,
    };
    struct meta_cursor *cursor = cursor_table_named(step->partition, given->name);
    if (!cursor_files_have_room(step->metadata, cursor,
                                given->sources.size / sizeof(struct manifest_source)))
        return REFUSAL_CURSOR_FILE_LIMIT;
    bool changes_hands = cursor && cursor->client != given->client;
    enum refusal refusal =
        cursor_table_put(step->metadata, value, given->name, given->file_name, &cursor);
    if (refusal)
        return refusal;

    BUFFER_FOREACH(struct manifest_source, each, &given->sources) {
        const struct meta_file *file = own_file(step, each->file);
        struct cursor_source source = {
            .chain = file->chain,
            .first = each->from_start && !each->alone ? 0 : file->id,
            .consumed = each->consumed,
            .alone = each->alone,
        };
        cursor_files_put_source(step->metadata, cursor, source);
    }
    BUFFER_FOREACH(struct manifest_removal, each, &given->removals)
        cursor_files_put_removal(step->metadata, cursor, each->from, each->until);
    step->change.lock = cursor->id;
    step->change.repeatable = !changes_hands;
    return REFUSAL_NONE;
}

static enum refusal remove_cursor(struct apply_step *step, const struct import_step *import)
{
    (void)import;
    struct meta_cursor *cursor = cursor_table_named(step->partition, step->command->name);
    if (!cursor)
        return REFUSAL_OUTDATED;
    step->change.lock = cursor->id;
    cursor_table_remove(step->metadata, cursor);
    return REFUSAL_NONE;
}

/* Another cluster's client is entered as one that was removed: it has a name, and no rights. */
static enum refusal put_client(struct apply_step *step, const struct import_step *import)
{
    const struct manifest_client *given = &import->client;
    if (client_table_find(step->metadata, given->id))
        return REFUSAL_NONE;
    if (HASH_COUNT(step->metadata->clients) >= CLIENT_ENTRIES_MAX)
        return REFUSAL_CLIENT_LIMIT;
    client_table_add(step->metadata, given->id, given->name)->removed = true;
    step->change.client = given->id;
    return REFUSAL_NONE;
}

/* Ending */

/* The names may be ahead of the records, if a mirror was stopped before it had settled. */
static void end(struct apply_step *step, enum import_state state, const char *verb)
{
    struct meta_partition *partition = step->partition;
    for (struct meta_file *file = partition->rotated; file; file = file->newer) {
        if (!rotation_chain_intact(file))
            file->rotation.epoch = EPOCH_OF_CUT_FILE;
    }
    rotation_chain_on_recovery(partition, partition->import.offset);
    history_add(&step->metadata->history, HISTORY_CHANGES, step->command, "%s %s", verb,
                partition->name);
    partition->import.state = state;
}

static enum refusal settle(struct apply_step *step, const struct import_step *import)
{
    const struct manifest_head *head = &import->head;
    struct meta_partition *partition = step->partition;
    struct partition_settings settings = partition->settings;
    settings_apply(&settings, &head->settings);
    step->change.repeatable = memcmp(&settings, &partition->settings, sizeof settings) == 0;
    if (!step->change.repeatable) {
        enum refusal refusal = run_with(step, apply_configure, head, head->settings);
        if (refusal)
            return refusal;
    }

    set_directory(step, &head->attributes);
    partition->expired_offset = head->expired_offset;
    partition->import.offset = head->end.end;
    partition->import.time_ms = head->time_ms;
    if (partition->import.state == IMPORT_RESTORING)
        end(step, IMPORT_RESTORED, "finish restoring");
    else
        partition->import.state = IMPORT_MIRROR;
    return REFUSAL_NONE;
}

static enum refusal release(struct apply_step *step)
{
    enum import_state state = step->partition->import.state;
    if (!import_is_mirror(state))
        return import_unfinished(state) ? REFUSAL_UNFINISHED : REFUSAL_NOT_IMPORTING;
    end(step, IMPORT_NONE, "release");
    step->partition->import = (struct import){0};
    return REFUSAL_NONE;
}

static enum refusal advance(struct apply_step *step, const struct import_step *import)
{
    (void)import;
    step->change.repeatable = true;
    return REFUSAL_NONE;
}

static enum refusal run_step(struct apply_step *step, const struct import_step *import)
{
    static enum refusal (*const handlers[])(struct apply_step *, const struct import_step *) = {
        [IMPORT_PUT_FILE] = put_file,     [IMPORT_REMOVE_FILE] = remove_file,
        [IMPORT_PUT_CURSOR] = put_cursor, [IMPORT_REMOVE_CURSOR] = remove_cursor,
        [IMPORT_PUT_CLIENT] = put_client, [IMPORT_SETTLE] = settle,
        [IMPORT_ADVANCE] = advance,
    };
    if (import->action <= IMPORT_BEGIN_MIRROR)
        return begin(step, import);
    if (!step->partition)
        return REFUSAL_NO_PARTITION;
    if (import->action == IMPORT_RELEASE)
        return release(step);
    if (!import_takes_steps(step->partition->import.state))
        return REFUSAL_NOT_IMPORTING;

    /* A step of a tool that was killed, or of a second one, must not undo a later step. */
    if (import->index < step->partition->import.index)
        return REFUSAL_OUTDATED;
    return handlers[import->action](step, import);
}

enum refusal apply_import(struct apply_step *step)
{
    struct import_step import;
    enum refusal refusal = import_step_decode(step->command->import_step, &import) < 0
                               ? REFUSAL_IMPORT_STEP
                               : run_step(step, &import);
    manifest_cursor_free(&import.cursor);
    if (refusal)
        return refusal;
    if (step->partition->import.state != IMPORT_NONE)
        step->partition->import.index = import.index;
    step->change.partition = step->partition->id;
    return REFUSAL_NONE;
}

enum refusal apply_check_import(const struct apply_step *step)
{
    const struct command *command = step->command;
    const struct meta_file *file = command->type == COMMAND_SET_ATTRIBUTES
                                       ? metadata_file(step->metadata, command->file)
                                       : NULL;
    const struct meta_partition *partition = file ? file->partition : step->partition;
    if (!partition || !import_under_way(partition->import.state))
        return REFUSAL_NONE;

    bool unfinished = import_unfinished(partition->import.state);
    enum refusal refusal = unfinished ? REFUSAL_UNFINISHED : REFUSAL_MIRROR;
    switch (command->type) {
    case COMMAND_CREATE_FILE:
    case COMMAND_RENAME_FILE:
    case COMMAND_SET_ATTRIBUTES:
    case COMMAND_ROTATE_FILE:
    case COMMAND_EXPIRE_FILE:
        return refusal;
    case COMMAND_REMOVE_FILE:
        return unfinished ? REFUSAL_NONE : refusal;
    case COMMAND_CREATE_CURSOR: /* It would stand in for one that has yet to be copied. */
        return unfinished ? refusal : REFUSAL_NONE;
    case COMMAND_CONFIGURE:
        return command->patch.given & ~SETTINGS_OF_REPLICAS ? refusal : REFUSAL_NONE;
    default:
        return REFUSAL_NONE;
    }
}
