#include "replication/metadata/rights.h"

#include "replication/metadata/cursor_table.h"
#include "replication/metadata/rotation_chain.h"

/* What a command acts on, which says whose rights count. */
enum scope {
    SCOPE_FORBIDDEN,
    SCOPE_SESSION, /* Only the sender's own. */
    SCOPE_PARTITION,
    SCOPE_CURSOR,
    SCOPE_FILE,
    SCOPE_LOCK,
};

static const struct {
    enum scope scope;
    uint32_t rights; /* Any one of them. */
} table[COMMAND_TYPE_COUNT] = {
    [COMMAND_REGISTER] = {SCOPE_SESSION, 0},
    [COMMAND_END_SESSION] = {SCOPE_SESSION, 0},
    [COMMAND_SET_EXPIRY] = {SCOPE_SESSION, 0},
    [COMMAND_CREATE_FILE] = {SCOPE_PARTITION, RIGHT_APPEND},
    [COMMAND_REMOVE_FILE] = {SCOPE_PARTITION, RIGHT_MANAGE},
    [COMMAND_RENAME_FILE] = {SCOPE_PARTITION, RIGHT_MANAGE},
    [COMMAND_SET_ATTRIBUTES] = {SCOPE_FILE, RIGHT_MANAGE},
    [COMMAND_LOCK] = {SCOPE_LOCK, RIGHT_APPEND | RIGHT_READ},
    [COMMAND_CREATE_CURSOR] = {SCOPE_CURSOR, RIGHT_READ},
    [COMMAND_MOVE_CURSOR] = {SCOPE_CURSOR, RIGHT_READ},
    [COMMAND_SET_CURSOR] = {SCOPE_CURSOR, RIGHT_READ},
    [COMMAND_REMOVE_CURSOR] = {SCOPE_CURSOR, RIGHT_READ},
};

uint32_t rights_on(const struct meta_client *client, const struct meta_partition *partition)
{
    return client && partition ? rules_rights(&client->rules, partition->name) : 0;
}

bool rights_may_propose(enum command_type type)
{
    return table[type].scope != SCOPE_FORBIDDEN;
}

bool rights_may_lock(const struct metadata *metadata, const struct meta_client *client,
                     uint64_t subject)
{
    const struct meta_cursor *cursor = cursor_table_find(metadata, subject);
    if (cursor)
        return cursor->client == client->id && rights_on(client, cursor->partition) & RIGHT_READ;
    const struct meta_file *file = rotation_chain_newest(metadata, subject & ~SUBJECT_RECORDS);
    return file && rights_on(client, file->partition) & table[COMMAND_LOCK].rights;
}

/* What it has, it may keep or give up, though the file has gone. */
static enum refusal check_lock(const struct metadata *metadata, const struct meta_client *client,
                               const struct command *command)
{
    const struct meta_lock *lock = lock_table_find(metadata, command->file);
    struct lock_holder holder = {client->id, command->mount_id};
    bool allowed = command->lock_mode <= lock_table_held(lock, holder) ||
                   rights_may_lock(metadata, client, command->file);
    return allowed ? REFUSAL_NONE : REFUSAL_LOCK_DENIED;
}

static enum refusal check_file(const struct metadata *metadata, const struct meta_client *client,
                               const struct command *command)
{
    if (!command->file)
        return REFUSAL_DENIED;
    const struct meta_file *file = metadata_file(metadata, command->file);
    uint32_t rights = file ? rights_on(client, file->partition) : 0;
    if (!rights)
        return REFUSAL_NO_FILE;
    uint32_t enough = table[command->type].rights | (file->client == client->id ? RIGHT_APPEND : 0);
    return rights & enough ? REFUSAL_NONE : REFUSAL_DENIED;
}

enum refusal rights_check(const struct metadata *metadata, const struct meta_client *client,
                          const struct command *command)
{
    enum scope scope = table[command->type].scope;
    if (!client || client->removed || scope == SCOPE_FORBIDDEN)
        return REFUSAL_DENIED;
    if (scope == SCOPE_SESSION)
        return REFUSAL_NONE;
    if (scope == SCOPE_LOCK)
        return check_lock(metadata, client, command);
    if (scope == SCOPE_FILE)
        return check_file(metadata, client, command);

    const struct meta_partition *partition = metadata_partition(metadata, command->partition);
    uint32_t rights = rights_on(client, partition);
    if (!rights)
        return REFUSAL_NO_PARTITION;
    if (!(rights & table[command->type].rights))
        return REFUSAL_DENIED;
    const struct meta_cursor *cursor =
        scope == SCOPE_CURSOR ? cursor_table_named(partition, command->name) : NULL;
    return cursor && cursor->client != client->id ? REFUSAL_FOREIGN_CURSOR : REFUSAL_NONE;
}
