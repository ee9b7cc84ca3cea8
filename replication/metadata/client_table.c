#include "replication/metadata/client_table.h"

#include <stdio.h>
#include <utlist.h>

#include "replication/metadata/command.h"

struct meta_client *client_table_find(const struct metadata *metadata, client_id id)
{
    struct meta_client *client;
    HASH_FIND(hh, metadata->clients, &id, sizeof id, client);
    return client;
}

struct meta_client *client_table_named(const struct metadata *metadata, const char *name)
{
    struct meta_client *client = metadata->clients;
    while (client && (client->removed || strcmp(client->name, name) != 0))
        client = client->hh.next;
    return client;
}

struct meta_session *client_table_session(const struct metadata *metadata, client_id client,
                                          uint64_t mount_id)
{
    struct session_key key = {client, mount_id};
    struct meta_session *session;
    HASH_FIND(hh, metadata->sessions, &key, sizeof key, session);
    return session;
}

bool client_table_has_room(const struct metadata *metadata, const struct meta_client *client)
{
    return HASH_COUNT(metadata->sessions) < SESSIONS_MAX &&
           client->session_count < CLIENT_SESSIONS_MAX;
}

int64_t client_table_expiry_s(const struct meta_client *client)
{
    int64_t expiry_s = client->certificate_expiry_s;
    for (const struct meta_session *each = client->sessions; each; each = each->next)
        expiry_s = MIN(expiry_s, each->certificate_expiry_s);
    return expiry_s;
}

struct origin_text client_table_origin_text(const struct metadata *metadata, uint32_t origin)
{
    struct origin_text text;
    const struct meta_client *client = client_table_find(metadata, origin);
    if (client)
        snprintf(text.text, sizeof text.text, "client %s", client->name);
    else
        snprintf(text.text, sizeof text.text, "%s%u", origin < CLIENT_ID_MIN ? "node " : "client #",
                 origin);
    return text;
}

struct meta_client *client_table_add(struct metadata *metadata, client_id id, const char *name)
{
    assert(id >= CLIENT_ID_MIN && client_name_valid(name));
    struct meta_client *client = memory_zeroed(sizeof *client);
    client->id = id;
    snprintf(client->name, sizeof client->name, "%s", name);
    HASH_ADD(hh, metadata->clients, id, sizeof client->id, client);
    return client;
}

struct meta_session *client_table_add_session(struct metadata *metadata, struct session_key key)
{
    struct meta_session *session = memory_zeroed(sizeof *session);
    session->key = key;
    HASH_ADD(hh, metadata->sessions, key, sizeof key, session);
    struct meta_client *client = client_table_find(metadata, (client_id)key.client);
    DL_APPEND(client->sessions, session);
    client->session_count++;
    return session;
}

void client_table_remove_session(struct metadata *metadata, struct meta_session *session)
{
    assert(metadata->sessions);
    struct meta_client *client = client_table_find(metadata, (client_id)session->key.client);
    DL_DELETE(client->sessions, session);
    client->session_count--;
    HASH_DELETE(hh, metadata->sessions, session);
    free(session);
}

void client_table_free(struct metadata *metadata)
{
    while (metadata->sessions)
        client_table_remove_session(metadata, metadata->sessions);
    struct meta_client *client = metadata->clients;
    HASH_CLEAR(hh, metadata->clients);
    for (struct meta_client *next; client; client = next) {
        next = client->hh.next;
        rules_free(&client->rules);
        free(client);
    }
}

/* Snapshots */

static void code_client(struct codec *codec, struct meta_client *client, struct slice *rules)
{
    codec_u32(codec, &client->id);
    codec_string(codec, client->name, sizeof client->name);
    codec_bool(codec, &client->removed);
    codec_i64(codec, &client->certificate_expiry_s);
    codec_slice(codec, rules, RULES_BYTES_MAX);
}

static void code_session(struct codec *codec, struct meta_session *session)
{
    codec_u64(codec, &session->key.client);
    codec_u64(codec, &session->key.mount_id);
    codec_u32(codec, &session->incarnation);
    codec_u64(codec, &session->fencing_token);
    codec_u32(codec, &session->lock_grace_ms);
    codec_i64(codec, &session->certificate_expiry_s);
    codec_small(codec, &session->outcome_count, SESSION_SLOTS);
    for (size_t i = 0; i < MIN(session->outcome_count, SESSION_SLOTS); i++)
        command_code_outcome(codec, &session->outcomes[i]);
}

static void encode_client(struct codec *codec, const struct meta_client *client, bool whole)
{
    struct meta_client shown = *client;
    const char *rules = whole && client->rules.text ? client->rules.text : "";
    if (!whole) {
        shown.removed = true;
        shown.certificate_expiry_s = 0;
    }
    code_client(codec, &shown, &(struct slice){(const uint8_t *)rules, strlen(rules)});
}

void client_table_encode(struct codec *codec, const struct metadata *metadata,
                         const struct meta_client *viewer)
{
    bool all = !viewer || rules_all_rights(&viewer->rules) & RIGHT_READ;
    codec_u32(codec, &(uint32_t){all ? HASH_COUNT(metadata->clients) : 1});
    for (const struct meta_client *each = metadata->clients; each && all; each = each->hh.next)
        encode_client(codec, each, !viewer || each == viewer);
    if (!all)
        encode_client(codec, viewer, true);

    codec_u32(codec, &(uint32_t){viewer ? 0 : HASH_COUNT(metadata->sessions)});
    for (struct meta_session *each = metadata->sessions; each && !viewer; each = each->hh.next)
        code_session(codec, each);
}

static void decode_client(struct codec *codec, struct metadata *metadata)
{
    struct meta_client value = {0};
    struct slice rules = {0};
    code_client(codec, &value, &rules);
    if (!codec_require(codec, value.id >= CLIENT_ID_MIN && client_name_valid(value.name) &&
                                  !client_table_find(metadata, value.id)))
        return;
    struct problem problem;
    struct meta_client *client = client_table_add(metadata, value.id, value.name);
    client->removed = value.removed;
    client->certificate_expiry_s = value.certificate_expiry_s;
    codec_require(codec, value.removed ? rules.size == 0
                                       : rules_parse(rules, &client->rules, &problem) == 0);
}

static void decode_session(struct codec *codec, struct metadata *metadata)
{
    struct meta_session value = {0};
    code_session(codec, &value);
    const struct meta_client *client = client_table_find(metadata, (client_id)value.key.client);
    if (!codec_require(codec, client && client->id == value.key.client && !client->removed &&
                                  client_table_has_room(metadata, client) &&
                                  !client_table_session(metadata, client->id, value.key.mount_id)))
        return;
    struct meta_session *session = client_table_add_session(metadata, value.key);
    value.prev = session->prev;
    value.hh = session->hh;
    *session = value;
}

void client_table_decode(struct codec *codec, struct metadata *metadata)
{
    uint32_t count;
    codec_u32(codec, &count);
    codec_require(codec, count <= CLIENT_ENTRIES_MAX);
    for (uint32_t i = 0; i < count && !codec->failed; i++)
        decode_client(codec, metadata);
    codec_u32(codec, &count);
    for (uint32_t i = 0; i < count && !codec->failed; i++)
        decode_session(codec, metadata);
}
