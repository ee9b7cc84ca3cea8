/* What this node knows of one lock: what its owners here hold, and what the metadata gives the
 * node. Only the files of this folder use it.
 *
 * The metadata grants a lock to a whole node, and the node shares it out among its owners. */
#pragma once

#include "replication/client/locks/commit_barrier.h"
#include "replication/client/locks/locks.h"

struct lock {
    struct lock *prev, *next;
    struct lock_state *state;
    enum lock_mode mode;
    bool lost;
    holder_id share_holder;
    uint64_t id; /* Its key in the ledger; 0 if it is not saved. */
    void (*changed)(void *context);
    void *context;
};

struct lock_state {
    struct client *client;
    uint64_t subject;
    struct lock *locks; /* One for each owner on this node. */

    /* How many of `locks` have each mode. Except for fcntl() locks, an exclusive holder is the only
     * holder. */
    uint32_t holder_counts[LOCK_EXCLUSIVE + 1];

    struct lock_waiter *waiters; /* The undecided, oldest first. Their locks are in `locks`. */

    uint64_t fencing_token; /* The node's, when an owner was last granted the lock. */

    bool written; /* This node has written to the file since this struct was made. */
    bool barrier_due; /* An owner has released it since the last barrier began. */
    bool at_barrier;
    struct commit_barrier barrier;

    struct call proposal; /* At most one command is under way for a subject. */

    struct lock_state **list; /* The list of `struct locks` that it is on, or NULL. */
    struct lock_state *prev, *next;
    UT_hash_handle hh;
};

struct lock_state *lock_state_find(const struct client *client, uint64_t subject);
struct lock_state *lock_state_obtain(struct client *client, uint64_t subject);
void lock_state_free(struct lock_state *state);

/* `list` may be NULL. */
void lock_state_move_to(struct lock_state *state, struct lock_state **list);

/* Has lock_review() look at it in the next step. */
void lock_state_schedule(struct lock_state *state);

/* Whether this node is registered and unfenced. If not, it may only keep or release what it has. */
bool locks_may_ask(const struct client *client);

/* Whether there is room for another command. None is sent until saved_locks_step() has found the
 * locks of the last node, or one could pass on ahead of the lines that were written under it. */
bool locks_may_send(const struct client *client);

/* Whether the metadata is older than the locks that the last node saved, as it is when its stored
 * copy was damaged. It then says nothing of them, so their owners keep them for now. */
bool locks_ahead_of_metadata(const struct client *client);

/* 0 while the locks that the metadata gives this node are those of an earlier mount. */
uint64_t locks_fencing_token(const struct client *client);

/* What the metadata says that this node holds. */
enum lock_mode lock_state_granted(const struct lock_state *state);

/* What the metadata says that this node waits for. */
enum lock_mode lock_state_queued(const struct lock_state *state);

/* The strongest mode that an owner on this node holds. */
enum lock_mode lock_state_in_use(const struct lock_state *state);

bool lock_state_is_fcntl(const struct lock_state *state);

/* Whether a commit barrier is due or under way. Meanwhile the node keeps what it holds, and grants
 * nothing. */
bool lock_state_committing(const struct lock_state *state);

/* Also saves it, with whether it is lost. */
void lock_set_mode(struct lock *lock, enum lock_mode mode);

/* Releases down to `kept`. If this node has written to the file, a commit barrier becomes due. */
void lock_downgrade(struct lock *lock, enum lock_mode kept);

/* The live file. NULL if that has been removed, or for a cursor's lock. */
const struct meta_file *lock_state_file(const struct lock_state *state);

/* Adds to the node's errors, under the name of the file. */
void lock_state_report(const struct lock_state *state, const struct problem *problem);
void lock_state_report_loss(const struct lock_state *state);
