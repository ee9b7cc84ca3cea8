/* The commands that add, change and remove clients, and that begin and end their sessions. */
#include "replication/metadata/apply_handlers.h"
#include "replication/metadata/cursor_table.h"
#include "replication/metadata/rights.h"
#include "replication/metadata/rotation_chain.h"

static struct lock_holder holder_of(const struct meta_session *session)
{
    return (struct lock_holder){(client_id)session->key.client, session->key.mount_id};
}

static void end_session(struct apply_step *step, struct meta_session *session)
{
    step->change.every_lock |= lock_table_drop_session(step->metadata, holder_of(session));
    client_table_remove_session(step->metadata, session);
}

/* Clients */

static enum refusal check_room(const struct metadata *metadata)
{
    uint32_t count = 0;
    for (const struct meta_client *each = metadata->clients; each; each = each->hh.next)
        count += !each->removed;
    return count < CLIENTS_MAX && HASH_COUNT(metadata->clients) < CLIENT_ENTRIES_MAX
               ? REFUSAL_NONE
               : REFUSAL_CLIENT_LIMIT;
}

enum refusal apply_add_client(struct apply_step *step)
{
    const struct command *command = step->command;
    if (!client_name_valid(command->name))
        return REFUSAL_CLIENT_NAME;
    if (client_table_named(step->metadata, command->name))
        return REFUSAL_CLIENT_EXISTS;
    if (command->target < CLIENT_ID_MIN || client_table_find(step->metadata, command->target))
        return REFUSAL_OUTDATED;
    if (check_room(step->metadata))
        return REFUSAL_CLIENT_LIMIT;
    struct rules rules;
    struct problem problem;
    if (rules_parse(command->rules, &rules, &problem) < 0)
        return REFUSAL_RULES;

    struct meta_client *client = client_table_add(step->metadata, command->target, command->name);
    client->rules = rules;
    client->certificate_expiry_s = command->certificate_expiry_s;
    history_add(&step->metadata->history, HISTORY_CHANGES, command, "add client %s: %s",
                client->name, rules.text);
    step->id = step->change.client = client->id;
    return REFUSAL_NONE;
}

static bool is_gone(const struct metadata *metadata, uint64_t subject)
{
    return !cursor_table_find(metadata, subject) &&
           !rotation_chain_newest(metadata, subject & ~SUBJECT_RECORDS);
}

/* A mount loses its locks only with its session, since that is what voids its fencing token. */
static void end_forbidden_locks(struct apply_step *step, const struct meta_client *client)
{
    struct metadata *metadata = step->metadata;
    struct buffer holders = {0};
    for (const struct meta_lock *lock = metadata->locks; lock; lock = lock->hh.next) {
        for (size_t i = 0; i < lock->claim_count; i++) {
            const struct lock_holder *holder = &lock->claims[i].holder;
            if (holder->origin == client->id && !is_gone(metadata, lock->subject) &&
                !rights_may_lock(metadata, client, lock->subject))
                buffer_append(&holders, &holder->mount_id, sizeof holder->mount_id);
        }
    }
    for (size_t at = 0; at < holders.size; at += sizeof(uint64_t)) {
        uint64_t mount_id;
        memcpy(&mount_id, holders.data + at, sizeof mount_id);
        struct meta_session *session = client_table_session(metadata, client->id, mount_id);
        if (session)
            end_session(step, session);
    }
    buffer_free(&holders);
}

enum refusal apply_set_client(struct apply_step *step)
{
    struct meta_client *client = client_table_named(step->metadata, step->command->name);
    if (!client)
        return REFUSAL_NO_CLIENT;
    struct rules rules;
    struct problem problem;
    if (rules_parse(step->command->rules, &rules, &problem) < 0)
        return REFUSAL_RULES;
    rules_free(&client->rules);
    client->rules = rules;
    history_add(&step->metadata->history, HISTORY_CHANGES, step->command, "set client %s: %s",
                client->name, rules.text);
    end_forbidden_locks(step, client);
    step->id = step->change.client = client->id;
    return REFUSAL_NONE;
}

enum refusal apply_remove_client(struct apply_step *step)
{
    struct meta_client *client = client_table_named(step->metadata, step->command->name);
    if (!client)
        return REFUSAL_NO_CLIENT;
    while (client->sessions)
        end_session(step, client->sessions);
    rules_free(&client->rules);
    client->removed = true;
    history_add(&step->metadata->history, HISTORY_CHANGES, step->command, "remove client %s",
                client->name);
    step->id = step->change.client = client->id;
    return REFUSAL_NONE;
}

/* Sessions */

enum refusal apply_client_expiry(struct apply_step *step)
{
    const struct command *command = step->command;
    struct meta_client *client = client_table_find(step->metadata, command->client);
    client->certificate_expiry_s = MAX(client->certificate_expiry_s, command->certificate_expiry_s);
    client_table_session(step->metadata, client->id, command->mount_id)->certificate_expiry_s =
        command->certificate_expiry_s;
    return REFUSAL_NONE;
}

/* A mount that is resumed keeps its locks and outcomes, but leaves every queue. */
enum refusal apply_register_session(struct apply_step *step)
{
    struct metadata *metadata = step->metadata;
    const struct command *command = step->command;
    struct meta_session *session =
        client_table_session(metadata, command->client, command->mount_id);
    if (!command->mount_id || (session && command->incarnation <= session->incarnation))
        return REFUSAL_OUTDATED;
    if (!session && !client_table_has_room(metadata, client_table_find(metadata, command->client)))
        return REFUSAL_SESSION_LIMIT;

    if (session) {
        step->change.every_lock = lock_table_stop_session_waiting(metadata, holder_of(session));
    } else {
        struct session_key key = {command->client, command->mount_id};
        session = client_table_add_session(metadata, key);
        session->fencing_token = metadata->index;
    }
    session->incarnation = command->incarnation;
    session->lock_grace_ms = command->lock_grace_ms;
    return apply_client_expiry(step);
}

enum refusal apply_end_session(struct apply_step *step)
{
    const struct command *command = step->command;
    client_id client = command->client ? command->client : command->target;
    struct meta_session *session = client_table_session(step->metadata, client, command->mount_id);
    if (!session || session->fencing_token != command->session_token)
        return REFUSAL_OUTDATED;
    end_session(step, session);
    return REFUSAL_NONE;
}
