/* The clients in the metadata, and their sessions. apply_clients.c changes them.
 *
 * A client is a name with rights. One that is removed keeps its entry, so that its records can
 * still be attributed and its id is never given out again. A session is one mount of a client. It
 * owns locks and the outcomes of commands, as a node does, and leaves nothing behind. */
#pragma once

#include "replication/base/codec.h"
#include "replication/metadata/metadata.h"
#include "replication/metadata/rules.h"

enum {
    CLIENTS_MAX = 1000,
    CLIENT_ENTRIES_MAX = 100000, /* With those that were removed. */
    SESSIONS_MAX = 20000,
    CLIENT_SESSIONS_MAX = SESSIONS_MAX / 2,
    SESSION_SLOTS = 32, /* As COMMAND_SLOTS. */
};

struct meta_client {
    client_id id;
    char name[CLIENT_NAME_BYTES_MAX + 1];
    bool removed;
    struct rules rules; /* None once it is removed. */
    int64_t certificate_expiry_s; /* Of the latest certificate that a node has seen. */
    struct meta_session *sessions; /* Derived, like the count. */
    uint32_t session_count;
    UT_hash_handle hh;
};

struct meta_session {
    struct session_key {
        uint64_t client;
        uint64_t mount_id;
    } key;
    uint32_t incarnation; /* Of the process that serves the mount. */

    /* The index of the command that began it. A mount whose session has ended begins another, and
     * what it sent under the old token is refused. */
    uint64_t fencing_token;
    uint32_t lock_grace_ms;
    int64_t certificate_expiry_s;
    uint32_t outcome_count;
    struct outcome outcomes[SESSION_SLOTS];
    struct meta_session *prev, *next; /* Among its client's. */
    UT_hash_handle hh;
};

/* Each returns NULL if there is none. Only the first finds a client that was removed. */
struct meta_client *client_table_find(const struct metadata *metadata, client_id id);
struct meta_client *client_table_named(const struct metadata *metadata, const char *name);
struct meta_session *client_table_session(const struct metadata *metadata, client_id client,
                                          uint64_t mount_id);

/* Whether the client may begin another session. */
bool client_table_has_room(const struct metadata *metadata, const struct meta_client *client);

/* When the first of its mounts' certificates expires. Without a mount, when its latest does. */
int64_t client_table_expiry_s(const struct meta_client *client);

struct origin_text {
    char text[sizeof "client " + CLIENT_NAME_BYTES_MAX];
};

/* "node 2" or "client web", also after that has been removed. */
struct origin_text client_table_origin_text(const struct metadata *metadata, uint32_t origin);

/* For the state machine. */
struct meta_client *client_table_add(struct metadata *metadata, client_id id, const char *name);
struct meta_session *client_table_add_session(struct metadata *metadata, struct session_key key);
void client_table_remove_session(struct metadata *metadata, struct meta_session *session);
void client_table_free(struct metadata *metadata);

/* For snapshots. A `viewer` gets no sessions, and only its own rights. It gets the other clients'
 * names if it may read, since records bear them. */
void client_table_encode(struct codec *codec, const struct metadata *metadata,
                         const struct meta_client *viewer);
void client_table_decode(struct codec *codec, struct metadata *metadata);
