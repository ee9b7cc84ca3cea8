#include "replication/controller/cursor_table.h"

#include <string.h>

#include "replication/controller/lineage.h"
#include "replication/controller/lock_table.h"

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

bool cursor_table_held(const struct metadata *metadata, const struct meta_cursor *cursor,
                       node_id id, uint64_t index)
{
    const struct meta_lock *lock = lock_table_find(metadata, cursor->id);
    return lock_table_held(lock, id) == LOCK_EXCLUSIVE && lock->since <= index &&
           cursor->reset_index <= index;
}

static void add(struct metadata *metadata, struct meta_cursor value, const char *name)
{
    struct meta_cursor *cursor = memory_copy(&value, sizeof value);
    cursor->name = memory_string(name);
    HASH_ADD(by_id, metadata->cursors, id, sizeof cursor->id, cursor);
    HASH_ADD_KEYPTR(by_name, cursor->partition->cursors, cursor->name, strlen(name), cursor);
}

static void discard(struct metadata *metadata, struct meta_cursor *cursor)
{
    assert(metadata->cursors && cursor->partition->cursors);
    HASH_DELETE(by_id, metadata->cursors, cursor);
    HASH_DELETE(by_name, cursor->partition->cursors, cursor);
    free(cursor->name);
    free(cursor);
}

static enum refusal check_new(const struct metadata *metadata,
                              const struct meta_partition *partition, const char *name,
                              uint64_t lineage)
{
    const struct meta_file *live = lineage_live(metadata, lineage);
    if (!live || live->lineage != lineage || live->partition != partition)
        return REFUSAL_NO_FILE;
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
    enum refusal refusal = check_new(metadata, partition, command->name, command->file);
    if (refusal)
        return refusal;
    if (metadata->next_file_id > FILE_ID_MAX)
        return REFUSAL_ID_LIMIT;

    *id = metadata->next_file_id++;
    struct meta_cursor cursor = {
        .id = *id,
        .partition = partition,
        .lineage = command->file,
        .owner = command->attributes.uid,
        .offset = lineage_kept_from(metadata, command->file),
        .epoch = NO_EPOCH,
        .reset_index = metadata->index,
    };
    add(metadata, cursor, command->name);
    return REFUSAL_NONE;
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
    if (command->type == COMMAND_REMOVE_CURSOR) {
        discard(metadata, cursor);
        return REFUSAL_NONE;
    }

    if (command->type == COMMAND_SET_CURSOR)
        cursor->reset_index = metadata->index;
    else if (!cursor_table_held(metadata, cursor, command->origin, command->version))
        return REFUSAL_DEPOSED;
    cursor->offset = command->offset;
    cursor->epoch = command->epoch;
    cursor->shaken = false;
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

void cursor_table_revive(const struct metadata *metadata, struct meta_partition *partition,
                         const struct command *command)
{
    /* A leader that missed an earlier such election brings back what that one cut. Nothing says
     * where its log parts from the one that has been read since. */
    int32_t earlier = partition->leadership.unclean_epoch;
    for (struct meta_cursor *each = partition->cursors; each; each = each->by_name.next) {
        if (command->epoch < earlier && command->epoch < each->epoch)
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
        each->shaken = true;
        each->reset_index = metadata->index;
    }
}

void cursor_table_remove_lineage(struct metadata *metadata, struct meta_partition *partition,
                                 uint64_t lineage)
{
    struct meta_cursor *cursor;
    struct meta_cursor *next;
    HASH_ITER(by_name, partition->cursors, cursor, next) {
        if (cursor->lineage == lineage)
            discard(metadata, cursor);
    }
}

static void code_cursor(struct codec *codec, struct meta_cursor *cursor, uint32_t *partition,
                        char *name)
{
    codec_u64(codec, &cursor->id);
    codec_u32(codec, partition);
    codec_string(codec, name, PARTITION_NAME_BYTES_MAX + 1);
    codec_u64(codec, &cursor->lineage);
    codec_u32(codec, &cursor->owner);
    codec_u64(codec, &cursor->offset);
    codec_i32(codec, &cursor->epoch);
    codec_u64(codec, &cursor->reset_index);
    codec_bool(codec, &cursor->shaken);
}

void cursor_table_encode(struct codec *codec, const struct metadata *metadata)
{
    codec_u32(codec, &(uint32_t){HASH_CNT(by_id, metadata->cursors)});
    for (struct meta_cursor *each = metadata->cursors; each; each = each->by_id.next)
        code_cursor(codec, each, &each->partition->id, each->name);
}

void cursor_table_decode(struct codec *codec, struct metadata *metadata)
{
    uint32_t count;
    codec_u32(codec, &count);
    uint64_t previous = 0;
    for (uint32_t i = 0; i < count && !codec->failed; i++) {
        struct meta_cursor cursor = {0};
        uint32_t partition;
        char name[PARTITION_NAME_BYTES_MAX + 1];
        code_cursor(codec, &cursor, &partition, name);
        cursor.partition = metadata_partition(metadata, partition);
        bool valid = cursor.id > previous && cursor.id < metadata->next_file_id &&
                     cursor.partition &&
                     check_new(metadata, cursor.partition, name, cursor.lineage) == REFUSAL_NONE;
        if (codec_require(codec, valid))
            add(metadata, cursor, name);
        previous = cursor.id;
    }
}
