#include "replication/metadata/view.h"

#include "replication/metadata/cursor_table.h"
#include "replication/metadata/lock_codec.h"
#include "replication/metadata/manifest.h"
#include "replication/metadata/rights.h"
#include "replication/metadata/snapshot.h"

/* How a command that was not refused reaches a client that may see its partition. The default is
 * always right, and the others only cost less. */
enum relay { BY_SNAPSHOT, BY_COMMAND, BY_OWN_CURSOR, BY_STEP, BY_LEADERS, BY_SESSION };

static const enum relay relays[COMMAND_TYPE_COUNT] = {
    [COMMAND_CREATE_FILE] = BY_COMMAND,
    [COMMAND_REMOVE_FILE] = BY_COMMAND,
    [COMMAND_RENAME_FILE] = BY_COMMAND,
    [COMMAND_SET_ATTRIBUTES] = BY_COMMAND,
    [COMMAND_ROTATE_FILE] = BY_COMMAND,
    [COMMAND_EXPIRE_FILE] = BY_COMMAND,
    [COMMAND_END_REMOVED_FILE] = BY_COMMAND,
    [COMMAND_CREATE_CURSOR] = BY_OWN_CURSOR,
    [COMMAND_MOVE_CURSOR] = BY_OWN_CURSOR,
    [COMMAND_SET_CURSOR] = BY_OWN_CURSOR,
    [COMMAND_CONFIGURE] = BY_LEADERS,
    [COMMAND_REASSIGN] = BY_LEADERS,
    [COMMAND_PREFER_LEADER] = BY_LEADERS,
    [COMMAND_REGISTER] = BY_LEADERS,
    [COMMAND_SET_NODE_STATE] = BY_LEADERS,
    [COMMAND_SET_EXPIRY] = BY_LEADERS,
    [COMMAND_SET_FULL] = BY_LEADERS,
    [COMMAND_DRAIN] = BY_LEADERS,
    [COMMAND_ADD_REPLICA] = BY_LEADERS,
    [COMMAND_ALTER_ISR] = BY_LEADERS,
    [COMMAND_HAND_OVER] = BY_LEADERS,
    [COMMAND_FINISH_MOVE] = BY_LEADERS,
    [COMMAND_SUSPECT] = BY_LEADERS,
    [COMMAND_LOCK] = BY_SESSION,
    [COMMAND_END_GRACE] = BY_SESSION,
    [COMMAND_END_SESSION] = BY_SESSION,
    [COMMAND_IMPORT] = BY_STEP,
};

/* What one update is made from. */
struct source {
    const struct metadata *metadata;
    const struct meta_client *client;
    struct lock_holder holder;
    const struct meta_session *session; /* Or NULL. */
    const struct meta_partition *partition; /* The one that the command concerns, or NULL. */

    bool every_outcome;
    const struct command *own; /* The session's own command, whose outcome it awaits; or NULL. */
    bool every_lock;
    uint64_t lock; /* Or 0. */
};

static struct source source_for(const struct metadata *metadata, struct lock_holder session)
{
    return (struct source){
        .metadata = metadata,
        .client = client_table_find(metadata, session.origin),
        .holder = session,
        .session = client_table_session(metadata, session.origin, session.mount_id),
    };
}

static bool has_claim(const struct source *source, const struct meta_lock *lock)
{
    return lock_table_held(lock, source->holder) || lock_table_awaited(lock, source->holder);
}

static bool has_any_claim(const struct source *source)
{
    holder_id client = shares_holder(source->client->id, 0);
    return source->session && budget_held(&source->metadata->shares.claims, client) > 0;
}

/* Encoding */

static void code_head(struct codec *codec, uint32_t *kind, uint64_t *index)
{
    codec_small(codec, kind, UPDATE_SNAPSHOT);
    codec_u64(codec, index);
}

/* Whether a list goes on. */
static bool code_more(struct codec *codec, bool more)
{
    codec_bool(codec, &more);
    return more && !codec->failed;
}

static void encode_locks(struct codec *codec, const struct source *source)
{
    const struct metadata *metadata = source->metadata;
    code_more(codec, source->every_lock);
    const struct meta_lock *lock =
        source->every_lock && has_any_claim(source) ? metadata->locks : NULL;
    for (; lock; lock = lock->hh.next) {
        if (has_claim(source, lock) && code_more(codec, true))
            lock_codec_encode_seen(codec, lock->subject, lock, source->holder);
    }
    if (source->lock && code_more(codec, true)) {
        lock = lock_table_find(metadata, source->lock);
        bool seen =
            has_claim(source, lock) || rights_may_lock(metadata, source->client, source->lock);
        lock_codec_encode_seen(codec, source->lock, seen ? lock : NULL, source->holder);
    }
    code_more(codec, false);
}

static void encode_session(struct codec *codec, const struct source *source)
{
    struct meta_session session = source->session ? *source->session : (struct meta_session){0};
    codec_u64(codec, &session.key.mount_id);
    codec_u32(codec, &session.incarnation);
    codec_u64(codec, &session.fencing_token);
    for (uint32_t slot = 0; slot < session.outcome_count; slot++) {
        if (!source->every_outcome && !(source->own && source->own->slot == slot))
            continue;
        code_more(codec, true);
        codec_small(codec, &slot, SESSION_SLOTS - 1);
        command_code_outcome(codec, &session.outcomes[slot]);
    }
    code_more(codec, false);
    encode_locks(codec, source);
}

static void encode_bytes(struct codec *codec, struct buffer *bytes)
{
    codec_slice(codec, &(struct slice){bytes->data, bytes->size}, UINT32_MAX);
    buffer_free(bytes);
}

void view_encode_snapshot(const struct metadata *metadata, struct lock_holder session,
                          struct buffer *output)
{
    struct source source = source_for(metadata, session);
    source.every_outcome = source.every_lock = true;
    struct codec codec = codec_encoder(output);
    struct buffer bytes = {0};
    code_head(&codec, &(uint32_t){UPDATE_SNAPSHOT}, &(uint64_t){metadata->index});
    snapshot_encode_seen(metadata, source.client, &bytes);
    encode_bytes(&codec, &bytes);
    encode_session(&codec, &source);
}

/* A file's `created_offset` depends on cursors that the client cannot see. */
static bool tells_created_offset(const struct command *command, const struct change *change)
{
    return change->named_file && command->type != COMMAND_RENAME_FILE;
}

static struct slice encode_seen_step(const struct source *source, struct slice whole,
                                     struct buffer *output)
{
    struct import_step step;
    int rc = import_step_decode(whole, &step);
    assert(rc == 0);
    step.index = step.head.index = 0;
    step.head.source = import_seen(source->partition).source;
    step.head.import = (struct import){0};
    import_step_encode(&step, output);
    manifest_cursor_free(&step.cursor);
    return buffer_slice(output);
}

/* Another mount's id is its producer id, so that is left out. */
static void encode_command(struct codec *codec, const struct source *source,
                           const struct command *command, const struct change *change)
{
    struct command seen = *command;
    struct buffer step = {0};
    if (command->type == COMMAND_IMPORT)
        seen.import_step = encode_seen_step(source, command->import_step, &step);
    if (!source->own)
        seen.mount_id = seen.session_token = seen.serial = seen.incarnation = seen.slot = 0;
    if (source->partition)
        seen.partition = source->partition->id;
    struct buffer bytes = {0};
    command_encode(&seen, &bytes);
    buffer_free(&step);
    encode_bytes(codec, &bytes);
    codec_u64(codec, &(uint64_t){source->metadata->next_file_id});
    if (tells_created_offset(command, change))
        codec_u64(codec, &metadata_file(source->metadata, change->named_file)->created_offset);
}

static bool has_own_cursor(const struct source *source)
{
    holder_id client = shares_holder(source->client->id, 0);
    return budget_held(&source->partition->cursor_shares, client) > 0;
}

static const struct meta_partition *partition_of(const struct metadata *metadata,
                                                 const struct command *command,
                                                 const struct change *change)
{
    const struct meta_file *file =
        command->type == COMMAND_SET_ATTRIBUTES ? metadata_file(metadata, command->file) : NULL;
    return file ? file->partition
                : metadata_partition(metadata,
                                     change->partition ? change->partition : command->partition);
}

/* For a command that names no partition or one that is gone, or that adds or changes a client. */
static enum view_update_kind choose_for_cluster(const struct source *source,
                                                const struct command *command,
                                                const struct change *change)
{
    const struct meta_client *client = source->client;
    enum relay relay = relays[command->type];
    if (command->client || relay == BY_SESSION)
        return UPDATE_SESSION;
    if (command->type == COMMAND_REMOVE_PARTITION)
        return rules_rights(&client->rules, command->name) ? UPDATE_SNAPSHOT : UPDATE_SESSION;
    if (change->client && change->client != client->id) {
        bool added = command->type == COMMAND_ADD_CLIENT || command->type == COMMAND_IMPORT;
        bool learns = added && rules_all_rights(&client->rules) & RIGHT_READ;
        return learns ? UPDATE_SNAPSHOT : UPDATE_SESSION;
    }
    return relay == BY_LEADERS && command->type != COMMAND_CONFIGURE ? UPDATE_LEADERS
                                                                     : UPDATE_SNAPSHOT;
}

static enum view_update_kind choose_for_step(const struct source *source,
                                             const struct change *change)
{
    if (!change->repeatable || (change->named_file && has_own_cursor(source)))
        return UPDATE_SNAPSHOT;
    const struct meta_cursor *cursor = cursor_table_find(source->metadata, change->lock);
    return cursor && cursor->client != source->client->id ? UPDATE_SESSION : UPDATE_COMMAND;
}

/* Where a cursor stands after a rename, or is placed, depends on cursors that the client cannot
 * see. So then it cannot repeat the command. */
static enum view_update_kind choose(const struct source *source, const struct command *command,
                                    const struct change *change)
{
    if (change->result != CHANGE_DONE)
        return UPDATE_SESSION;
    if (!source->partition || change->client)
        return choose_for_cluster(source, command, change);
    if (!rights_on(source->client, source->partition))
        return change->every_partition ? UPDATE_SNAPSHOT : UPDATE_SESSION;

    const struct meta_cursor *cursor = cursor_table_named(source->partition, command->name);
    switch (relays[command->type]) {
    case BY_COMMAND:
        return command->type == COMMAND_RENAME_FILE && has_own_cursor(source) ? UPDATE_SNAPSHOT
                                                                              : UPDATE_COMMAND;
    case BY_OWN_CURSOR:
        if (!cursor || cursor->client != source->client->id)
            return UPDATE_SESSION;
        return command->type == COMMAND_MOVE_CURSOR ? UPDATE_COMMAND : UPDATE_SNAPSHOT;
    case BY_STEP:
        return choose_for_step(source, change);
    case BY_LEADERS:
        return UPDATE_LEADERS;
    default:
        return UPDATE_SNAPSHOT;
    }
}

/* Whether the command began or ended this session, or is its own. */
static bool concerns_session(const struct source *source, const struct command *command)
{
    client_id client = command->client ? command->client : command->target;
    return client == source->holder.origin && command->mount_id == source->holder.mount_id;
}

bool view_encode_change(const struct metadata *metadata, struct lock_holder session,
                        const struct command *command, const struct change *change,
                        struct buffer *output)
{
    struct source source = source_for(metadata, session);
    source.partition = partition_of(metadata, command, change);
    uint32_t kind = choose(&source, command, change);
    if (kind == UPDATE_SNAPSHOT)
        return false;

    bool concerned = change->result != CHANGE_IGNORED && concerns_session(&source, command);
    source.own = concerned && command->client ? command : NULL;
    source.every_lock = change->every_lock && (concerned || has_any_claim(&source));
    if (command->type == COMMAND_LOCK &&
        (concerned ||
         (change->lock && has_claim(&source, lock_table_find(metadata, change->lock)))))
        source.lock = command->file;
    if (kind == UPDATE_SESSION && !concerned && !source.every_lock && !source.lock)
        return true;

    struct codec codec = codec_encoder(output);
    code_head(&codec, &kind, &(uint64_t){metadata->index});
    if (kind == UPDATE_COMMAND)
        encode_command(&codec, &source, command, change);
    if (kind == UPDATE_LEADERS)
        snapshot_encode_leaders(&codec, metadata, source.client,
                                change->every_partition ? NULL : source.partition);
    encode_session(&codec, &source);
    return true;
}

/* Decoding */

int view_decode(struct slice bytes, struct view_update *update)
{
    *update = (struct view_update){.rest = codec_decoder(bytes)};
    struct codec *codec = &update->rest;
    code_head(codec, &update->kind, &update->index);
    if (update->kind == UPDATE_COMMAND) {
        struct slice command = {0};
        codec_slice(codec, &command, FRAME_BYTES_MAX);
        codec_u64(codec, &update->next_file_id);
        codec_require(codec, !codec->failed && command_decode(command, &update->command) == 0 &&
                                 (relays[update->command.type] == BY_COMMAND ||
                                  relays[update->command.type] == BY_STEP ||
                                  update->command.type == COMMAND_MOVE_CURSOR));
        update->command.accepted = true;
    }
    return codec->failed ? -EPROTO : 0;
}

static void decode_session(struct codec *codec, struct metadata *view, struct change *change)
{
    if (!view->nodes[0])
        view->nodes[0] = memory_zeroed(sizeof(struct meta_node));
    struct meta_node *own = view->nodes[0];
    uint64_t old_token = own->fencing_token;
    codec_u64(codec, &own->mount_id);
    codec_u32(codec, &own->incarnation);
    codec_u64(codec, &own->fencing_token);
    if (own->fencing_token != old_token) {
        memset(own->outcomes, 0, own->outcome_count * sizeof *own->outcomes);
        own->outcome_count = 0;
        change->every_lock = true;
    }
    while (code_more(codec, false)) {
        uint32_t slot;
        codec_small(codec, &slot, SESSION_SLOTS - 1);
        command_code_outcome(codec, &own->outcomes[slot]);
        own->outcome_count = MAX(own->outcome_count, slot + 1);
    }

    change->every_lock |= code_more(codec, false);
    while (change->every_lock && view->locks)
        lock_table_remove(view, view->locks);
    while (code_more(codec, false))
        change->lock = lock_codec_decode_seen(codec, view);
}

/* A command gives out one id at most, which is then the latest. */
static void repeat_command(struct metadata *view, struct view_update *update, struct change *change)
{
    uint64_t next_id = update->next_file_id;
    if (!codec_require(&update->rest, next_id >= view->next_file_id && next_id <= FILE_ID_MAX + 1))
        return;
    view->next_file_id = MAX(view->next_file_id, next_id - 1);
    *change = metadata_repeat(view, &update->command);
    bool repeated = change->result == CHANGE_DONE && view->next_file_id <= next_id;
    view->next_file_id = MAX(view->next_file_id, next_id);
    if (codec_require(&update->rest, repeated) && tells_created_offset(&update->command, change))
        codec_u64(&update->rest, &metadata_file(view, change->named_file)->created_offset);
}

int view_apply(struct metadata **view, struct view_update *update, struct change *change)
{
    struct codec *codec = &update->rest;
    *change = (struct change){0};
    if (update->kind == UPDATE_SNAPSHOT) {
        struct slice bytes = {0};
        codec_slice(codec, &bytes, UINT32_MAX);
        if (codec->failed || snapshot_decode(bytes, view) < 0)
            return -EPROTO;
    }
    (*view)->index = update->index;
    if (update->kind == UPDATE_COMMAND)
        repeat_command(*view, update, change);
    if (update->kind == UPDATE_LEADERS) {
        snapshot_decode_leaders(codec, *view);
        change->every_partition = true;
    }
    if (!codec->failed)
        decode_session(codec, *view, change);
    return codec_complete(codec) ? 0 : -EPROTO;
}
