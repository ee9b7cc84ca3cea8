/* The locks in the metadata. The state machine changes them, and client/locks/ reads them.
 *
 * They are held by whole nodes: each node arbitrates among its own descriptors. Only a live node
 * awaits one. One that is not live keeps what it holds until its grace ends: see apply_locks.c. A
 * lock that nobody holds has no entry. */
#pragma once

#include "replication/base/codec.h"
#include "replication/metadata/metadata.h"

enum { LOCKS_MAX = 100000 };

/* Added to a rotation chain's id, it names the one lock for all fcntl() locks on the file. */
#define SUBJECT_RECORDS (FILE_ID_MAX + 1)

/* Who holds or awaits a lock: a mount, which is known by its node. */
struct lock_holder {
    node_id node;
};

struct meta_lock {
    uint64_t subject; /* The id of a rotation chain or a cursor. The lock outlives either. */
    nodeset holders; /* Never empty. */
    bool exclusive; /* Then there is one holder, */
    uint64_t since; /* which got it with this entry. */
    nodeset waiting; /* None of these could have what it wants. */
    nodeset waiting_exclusive; /* Those of them that will not share. */
    holder_id share_holder; /* Of the command that took it when it was free. */
    UT_hash_handle hh;
};

/* NULL if nobody holds it. */
struct meta_lock *lock_table_find(const struct metadata *metadata, uint64_t subject);

/* How it holds a lock, and how it waits for it. `lock` may be NULL. */
enum lock_mode lock_table_held(const struct meta_lock *lock, struct lock_holder holder);
enum lock_mode lock_table_awaited(const struct meta_lock *lock, struct lock_holder holder);

/* Replaces what `holder` holds or awaits. If others are in the way it is left with nothing, and
 * with `queue` waits its turn. A holder keeps its hold throughout if it asks to share, or for more
 * of a record lock; any other first yields to the nodes that wait. Returns false, with nothing
 * changed, if the lock is free and `share_holder` has no room for another. */
bool lock_table_set(struct metadata *metadata, uint64_t subject, struct lock_holder holder,
                    enum lock_mode mode, bool queue, holder_id share_holder);

/* Takes from these nodes all that they hold or await. */
void lock_table_drop(struct metadata *metadata, nodeset nodes);

/* Takes these nodes out of every queue. Returns those of them that hold a lock. */
nodeset lock_table_stop_waiting(struct metadata *metadata, nodeset nodes);

/* For snapshots. The nodes must have been decoded already. */
void lock_table_encode(struct codec *codec, const struct metadata *metadata);
void lock_table_decode(struct codec *codec, struct metadata *metadata);
