#include "replication/metadata/cursor_table.h"

#include <stdio.h>
#include <string.h>

#include "replication/metadata/cursor_files.h"
#include "replication/metadata/lock_table.h"
#include "replication/metadata/rights.h"
#include "replication/metadata/rotation_chain.h"

struct meta_cursor *cursor_table_find(const struct metadata *metadata, uint64_t id)
{
    struct meta_cursor *cursor;
    HASH_FIND(by_id, metadata->cursors, &id, sizeof id, cursor);
    return cursor;
}

struct meta_cursor *cursor_table_named(const struct meta_partition *partition, const char *name)
{
    struct meta_cursor *cursor;
    HASH_FIND(by_name, partition->cursors, name, strlen(name), cursor);
    return cursor;
}

const char *cursor_table_file_name(const struct metadata *metadata,
                                   const struct meta_cursor *cursor)
{
    return cursor->file_name ? cursor->file_name
                             : cursor_source_newest(metadata, cursor_source_at(cursor, 0))->name;
}

bool cursor_table_held(const struct metadata *metadata, const struct meta_cursor *cursor,
                       struct lock_holder holder, uint64_t index)
{
    const struct meta_lock *lock = lock_table_find(metadata, cursor->id);
    return lock_table_held(lock, holder) == LOCK_EXCLUSIVE && lock->since <= index &&
           cursor->reset_index <= index;
}

/* An empty `file_name` makes a cursor of release 1.0.0. */
static struct meta_cursor *add(struct metadata *metadata, struct meta_cursor value,
                               const char *name, const char *file_name)
{
    struct meta_cursor *cursor = memory_copy(&value, sizeof value);
    cursor->name = memory_string(name);
    cursor->file_name = file_name[0] ? memory_string(file_name) : NULL;
    HASH_ADD(by_id, metadata->cursors, id, sizeof cursor->id, cursor);
    HASH_ADD_KEYPTR(by_name, cursor->partition->cursors, cursor->name, strlen(name), cursor);
    budget_add(&metadata->shares.cursors, cursor_share_holder(cursor), 1);
    budget_add(&cursor->partition->cursor_shares, cursor_share_holder(cursor), 1);
    return cursor;
}

void cursor_table_remove(struct metadata *metadata, struct meta_cursor *cursor)
{
    assert(metadata->cursors && cursor->partition->cursors);
    cursor_files_free(metadata, cursor);
    HASH_DELETE(by_id, metadata->cursors, cursor);
    HASH_DELETE(by_name, cursor->partition->cursors, cursor);
    budget_remove(&metadata->shares.cursors, cursor_share_holder(cursor), 1);
    budget_remove(&cursor->partition->cursor_shares, cursor_share_holder(cursor), 1);
    free(cursor->file_name);
    free(cursor->name);
    free(cursor);
}

static bool is_live(const struct metadata *metadata, const struct meta_partition *partition,
                    uint64_t chain)
{
    const struct meta_file *live = rotation_chain_live(metadata, chain);
    return live && live->chain == chain && live->partition == partition;
}

static enum refusal check_new(const struct metadata *metadata,
                              const struct meta_partition *partition, const char *name)
{
    if (!metadata_valid_partition_name(name))
        return REFUSAL_CURSOR_NAME;
    if (cursor_table_named(partition, name))
        return REFUSAL_EXISTS;
    if (HASH_CNT(by_id, metadata->cursors) >= CURSORS_MAX ||
        HASH_CNT(by_name, partition->cursors) >= PARTITION_CURSORS_MAX)
        return REFUSAL_CURSOR_LIMIT;
    return REFUSAL_NONE;
}

static enum refusal create(struct metadata *metadata, struct meta_partition *partition,
                           const struct command *command, uint64_t *id)
{
    if (!is_live(metadata, partition, command->file))
        return REFUSAL_NO_FILE;
    enum refusal refusal = check_new(metadata, partition, command->name);
    if (refusal)
        return refusal;
    if (!shares_allow(&metadata->shares.cursors, command->share_holder) ||
        !shares_allow(&partition->cursor_shares, command->share_holder))
        return REFUSAL_CURSOR_SHARE;
    if (metadata->next_file_id > FILE_ID_MAX)
        return REFUSAL_ID_LIMIT;
    if (!command->format_1 && !metadata_valid_file_name(command->new_name))
        return REFUSAL_FILE_NAME;

    *id = metadata->next_file_id++;
    struct meta_cursor cursor = {
        .id = *id,
        .partition = partition,
        .owner = command->attributes.uid,
        .client = command->client,
        .offset = rotation_chain_kept_from(metadata, command->file),
        .epoch = NO_EPOCH,
        .reset_index = metadata->index,
    };
    cursor_files_begin(metadata, add(metadata, cursor, command->name, command->new_name),
                       command->file);
    return REFUSAL_NONE;
}

static void place(struct metadata *metadata, struct meta_cursor *cursor,
                  const struct command *command)
{
    cursor->offset = command->offset;
    cursor->epoch = command->epoch;
    cursor->shaken = cursor->overflowed = false;
    cursor_files_prune(metadata, cursor);
}

static enum refusal move(struct metadata *metadata, struct meta_cursor *cursor,
                         const struct command *command)
{
    struct lock_holder holder = lock_holder_of(command);
    if (!command->accepted && !cursor_table_held(metadata, cursor, holder, command->fencing_token))
        return REFUSAL_DEPOSED;

    /* The holder's stream may have passed a file that was renamed onto the name meanwhile. */
    if (command->fencing_token < cursor->files_index)
        cursor_files_consume(metadata, cursor, command->fencing_token, command->offset,
                             command->epoch);
    else
        place(metadata, cursor, command);
    return REFUSAL_NONE;
}

static void set(struct metadata *metadata, struct meta_cursor *cursor,
                const struct command *command)
{
    uint64_t before = cursor->offset;
    cursor->reset_index = metadata->index;
    place(metadata, cursor, command);
    cursor_files_rewind(cursor, command->offset);
    if (cursor->file_name)
        cursor_files_find_gaps(metadata, cursor, before);
}

enum refusal cursor_table_apply(struct metadata *metadata, struct meta_partition *partition,
                                const struct command *command, uint64_t *id)
{
    struct meta_cursor *cursor = cursor_table_named(partition, command->name);
    *id = cursor ? cursor->id : 0;
    if (command->type == COMMAND_CREATE_CURSOR)
        return create(metadata, partition, command, id);
    if (!cursor)
        return REFUSAL_NO_CURSOR;
    if (command->type == COMMAND_MOVE_CURSOR)
        return move(metadata, cursor, command);

    if (command->type == COMMAND_SET_CURSOR)
        set(metadata, cursor, command);
    else
        cursor_table_remove(metadata, cursor);
    return REFUSAL_NONE;
}

static int compare_ids(const struct meta_cursor *left, const struct meta_cursor *right)
{
    return (left->id > right->id) - (left->id < right->id);
}

enum refusal cursor_table_put(struct metadata *metadata, struct meta_cursor value, const char *name,
                              const char *file_name, struct meta_cursor **out)
{
    struct meta_cursor *old = cursor_table_named(value.partition, name);
    enum refusal refusal = old ? REFUSAL_NONE : check_new(metadata, value.partition, name);
    if (refusal || metadata->next_file_id > FILE_ID_MAX)
        return refusal ? refusal : REFUSAL_ID_LIMIT;

    value.id = old ? old->id : metadata->next_file_id++;
    value.epoch = NO_EPOCH;
    value.reset_index = value.files_index = metadata->index;
    if (old)
        cursor_table_remove(metadata, old);
    *out = add(metadata, value, name, file_name);

    /* Every node has them in this order, whether or not it began from a snapshot. */
    HASH_SRT(by_id, metadata->cursors, compare_ids);
    HASH_SRT(by_name, value.partition->cursors, compare_ids);
    return REFUSAL_NONE;
}

static void rewind_to(struct meta_cursor *cursor, uint64_t offset)
{
    if (cursor->offset <= offset)
        return;
    cursor->offset = offset;
    cursor->epoch = NO_EPOCH;
    cursor->shaken = true;
}

void cursor_table_on_recovery(const struct metadata *metadata, struct meta_partition *partition,
                              const struct command *command)
{
    /* A leader that missed an earlier such election brings back what that one cut. Nothing says
     * where its log parts from the one that has been read since. */
    int32_t earlier = partition->leadership.unclean_epoch;
    for (struct meta_cursor *each = partition->cursors; each; each = each->by_name.next) {
        cursor_files_rewind(each, command->epoch < earlier ? 0 : command->offset);
        bool lost_epoch = each->epoch == NO_EPOCH && each->files_index; /* To a rename, perhaps. */
        if (command->epoch < earlier && (command->epoch < each->epoch || lost_epoch))
            rewind_to(each, 0);
        else if (each->epoch == NO_EPOCH || each->epoch > command->epoch)
            rewind_to(each, command->offset);
        each->shaken |= command->unclean;
        each->reset_index = metadata->index;
    }
}

void cursor_table_shake(const struct metadata *metadata, struct meta_partition *partition)
{
    for (struct meta_cursor *each = partition->cursors; each; each = each->by_name.next) {
        if (each->epoch == NO_EPOCH)
            rewind_to(each, 0);
        cursor_files_rewind(each, 0);
        each->shaken = true;
        each->reset_index = metadata->index;
    }
    for (struct meta_file *file = partition->files; file; file = file->by_name.next)
        file->created_offset = 0;
}

void cursor_table_upgrade(struct metadata *metadata)
{
    for (struct meta_cursor *each = metadata->cursors; each; each = each->by_id.next) {
        if (each->file_name)
            continue;
        each->file_name = memory_string(cursor_table_file_name(metadata, each));
        cursor_files_find_gaps(metadata, each, NEVER);
    }
}

/* What a snapshot has of a cursor in place of its pointers. */
struct cursor_names {
    uint32_t partition;
    char name[PARTITION_NAME_BYTES_MAX + 1];
    char file_name[FILE_NAME_BYTES_MAX + 1];
    uint64_t chain; /* Without a file name. */
};

static void code_cursor(struct codec *codec, struct meta_cursor *cursor, struct cursor_names *names)
{
    codec_u64(codec, &cursor->id);
    codec_u32(codec, &names->partition);
    codec_string(codec, names->name, sizeof names->name);
    if (codec->version >= 2) {
        codec_string(codec, names->file_name, sizeof names->file_name);
        codec_u64(codec, &cursor->files_index);
        codec_bool(codec, &cursor->overflowed);
        codec_u32(codec, &cursor->client);
        codec_u32(codec, &cursor->import_sum);
    }
    if (!names->file_name[0])
        codec_u64(codec, &names->chain);
    codec_u32(codec, &cursor->owner);
    codec_u64(codec, &cursor->offset);
    codec_i32(codec, &cursor->epoch);
    codec_u64(codec, &cursor->reset_index);
    codec_bool(codec, &cursor->shaken);
}

static bool is_seen(const struct meta_cursor *cursor, const struct meta_client *viewer)
{
    return !viewer || (cursor->client == viewer->id && rights_on(viewer, cursor->partition));
}

void cursor_table_encode(struct codec *codec, const struct metadata *metadata,
                         const struct meta_client *viewer)
{
    uint32_t count = 0;
    for (const struct meta_cursor *each = metadata->cursors; each; each = each->by_id.next)
        count += is_seen(each, viewer);
    codec_u32(codec, &count);
    for (struct meta_cursor *each = metadata->cursors; each; each = each->by_id.next) {
        if (!is_seen(each, viewer))
            continue;
        struct cursor_names names = {.partition = each->partition->id};
        snprintf(names.name, sizeof names.name, "%s", each->name);
        if (each->file_name)
            snprintf(names.file_name, sizeof names.file_name, "%s", each->file_name);
        else
            names.chain = cursor_source_at(each, 0)->chain;
        code_cursor(codec, each, &names);
        if (each->file_name)
            cursor_files_encode(codec, each);
    }
}

void cursor_table_decode(struct codec *codec, struct metadata *metadata)
{
    uint32_t count;
    codec_u32(codec, &count);
    uint64_t previous = 0;
    for (uint32_t i = 0; i < count && !codec->failed; i++) {
        struct meta_cursor value = {0};
        struct cursor_names names = {0};
        code_cursor(codec, &value, &names);
        value.partition = metadata_partition(metadata, names.partition);
        bool valid = value.id > previous && value.id < metadata->next_file_id && value.partition &&
                     check_new(metadata, value.partition, names.name) == REFUSAL_NONE &&
                     (names.file_name[0] ? metadata_valid_file_name(names.file_name)
                                         : is_live(metadata, value.partition, names.chain));
        if (!codec_require(codec, valid))
            return;

        struct meta_cursor *cursor = add(metadata, value, names.name, names.file_name);
        if (cursor->file_name)
            cursor_files_decode(codec, metadata, cursor);
        else
            cursor_files_begin(metadata, cursor, names.chain);
        previous = value.id;
    }
}
