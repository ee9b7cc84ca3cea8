/* The locks in the metadata. The state machine changes them, and client/locks/ reads them.
 *
 * They are held by whole mounts: each arbitrates among its own descriptors. Only a live node, or a
 * client's session, awaits one. A node that is not live keeps what it holds until its grace ends:
 * see apply_locks.c. A lock that nobody holds has no entry. */
#pragma once

#include "replication/metadata/command.h"

enum {
    LOCKS_MAX = 100000,
    SESSION_CLAIMS_MAX = 200000, /* What all clients together may hold or await. */
};

/* Added to a rotation chain's id, it names the one lock for all fcntl() locks on the file. */
#define SUBJECT_RECORDS (FILE_ID_MAX + 1)

/* Who holds or awaits a lock: a node, or one mount of a client. */
struct lock_holder {
    uint32_t origin;
    uint64_t mount_id; /* 0 for a node. */
};

struct lock_claim {
    struct lock_holder holder;
    bool holds;
    enum lock_mode awaits; /* It could not have that. */
};

struct meta_lock {
    uint64_t subject; /* The id of a rotation chain or a cursor. The lock outlives either. */
    struct lock_claim *claims; /* In order of holder. Each holds or awaits, and one holds. */
    size_t claim_count;
    bool exclusive; /* Then there is one holder, */
    uint64_t since; /* which got it with this entry. */
    holder_id share_holder; /* Of the command that took it when it was free. */
    UT_hash_handle hh;
};

static inline struct lock_holder lock_holder_of(const struct command *command)
{
    return command->client ? (struct lock_holder){command->client, command->mount_id}
                           : (struct lock_holder){command->origin, 0};
}

/* NULL if nobody holds it. */
struct meta_lock *lock_table_find(const struct metadata *metadata, uint64_t subject);

/* How it holds a lock, how it waits for it, and how any other holds it. `lock` may be NULL. */
enum lock_mode lock_table_held(const struct meta_lock *lock, struct lock_holder holder);
enum lock_mode lock_table_awaited(const struct meta_lock *lock, struct lock_holder holder);
enum lock_mode lock_table_held_by_other(const struct meta_lock *lock, struct lock_holder holder);

struct lock_counts {
    uint32_t holding, waiting, both;
    nodeset holding_nodes;
};

/* `lock` may be NULL. */
struct lock_counts lock_table_count(const struct meta_lock *lock);

/* Replaces what `holder` holds or awaits. If others are in the way it is left with nothing, and
 * with `queue` waits its turn. A holder keeps its hold throughout if it asks to share, or for more
 * of a record lock; any other first yields to those that wait. Returns false, with nothing changed,
 * if that would add a lock or a claim for which `share_holder` has no room. */
bool lock_table_set(struct metadata *metadata, uint64_t subject, struct lock_holder holder,
                    enum lock_mode mode, bool queue, holder_id share_holder);

/* Take from them all that they hold or await. The second returns whether there was any. */
void lock_table_drop(struct metadata *metadata, nodeset nodes);
bool lock_table_drop_session(struct metadata *metadata, struct lock_holder session);

/* Take them out of every queue. The first returns those that hold a lock, and the second whether
 * the session had a claim. */
nodeset lock_table_stop_waiting(struct metadata *metadata, nodeset nodes);
bool lock_table_stop_session_waiting(struct metadata *metadata, struct lock_holder session);

/* For lock_codec.c and metadata.c. A lock is added without claims, and the rules are not kept. */
struct meta_lock *lock_table_add(struct metadata *metadata, struct meta_lock value);
struct lock_claim *lock_table_claim(struct metadata *metadata, struct meta_lock *lock,
                                    struct lock_holder holder);
void lock_table_remove(struct metadata *metadata, struct meta_lock *lock);
bool lock_table_consistent(const struct meta_lock *lock);
