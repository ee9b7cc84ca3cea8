/* Locks across the cluster, for fs/locks/ and the consumers of cursors. A lock's subject is the id
 * of a rotation chain or of a cursor. A node that is away for longer than lock.grace.ms loses its
 * locks, although their owners may still be running.
 *
 * When an owner releases a lock, nobody gets it, here or elsewhere, until the lines that this node
 * has queued for the file are committed. */
#pragma once

#include "replication/client/client.h"

/* One owner's hold on one subject, at first LOCK_NONE. */
struct lock;

/* With the rules of flock(2). The subject of a file is its rotation chain. */
struct lock *lock_open(struct client *client, uint64_t subject);

/* A record lock: one that stands for all of an owner's fcntl() locks on the file. It excludes other
 * nodes only, since the caller keeps the ranges of this node's owners apart. It is independent of
 * lock_open()'s. */
struct lock *lock_open_records(struct client *client, uint64_t chain);

/* Has it outlive its node, and comes right after opening. After a restart, the lock that is given
 * the same id before client_resumed() holds what this one held, or else is lost. */
void lock_set_id(struct lock *lock, uint64_t id);

/* Whether the last node has left a lock with that id. */
bool lock_is_saved(const struct client *client, uint64_t id);

/* Whose share of the cluster's locks it counts in. At first that is root's. */
void lock_set_share_holder(struct lock *lock, holder_id share_holder);

/* Releases it, in the background. Calls under way end with -EBADF. A node that is closed frees its
 * locks. */
void lock_close(struct lock *lock);

/* With `block` it waits for as long as it takes. Without, it fails with -EWOULDBLOCK, or with
 * -ENOLCK after 5 s without a controller.
 *
 * An interruption ends a wait with -EINTR only if the lock turns out to be taken, or if that is
 * still unknown when the call is 2 s old. A call that does not wait then gives up too.
 *
 * Going from shared to exclusive releases first, also if it then fails. A record lock stays shared
 * instead, and fails with -EDEADLK rather than wait for a node that is waiting to do the same.
 * Asking for less than is held is lock_release(). */
void lock_set(struct lock *lock, enum lock_mode mode, bool block, struct call *call);

/* Releases, down to `kept`. That may be what is held, if only a range is given up. It never fails.
 * `call`, if any, waits up to delivery.timeout.ms for the lines and a second for the cluster. */
void lock_release(struct lock *lock, enum lock_mode kept, struct call *call);

/* As far as this node has heard. */
enum lock_mode lock_held(const struct lock *lock);
enum lock_mode lock_held_elsewhere(const struct lock *lock);

/* Ends when this node has heard of all that happened to the subject before, or after a second. */
void lock_refresh(struct lock *lock, struct call *call);

/* Whether it was taken away, and has not been granted since. */
bool lock_lost(const struct lock *lock);

/* Has `changed` called whenever a command may have affected the subject while `lock` held it. It
 * must not call into the node. */
void lock_watch(struct lock *lock, void (*changed)(void *context), void *context);

/* Comes before each handle_write(), and says whether the writer holds a lock on the file. If so,
 * its lines are appended before this node loses that lock, or fail with -EIO. */
void lock_note_write(struct handle *handle, bool locked);

/* Call this for a write that is refused because its lock was lost, so that no line is torn when the
 * writer goes on. */
void lock_note_refused_write(struct handle *handle, uint32_t user, struct slice bytes);

/* Says why a write fails whose lock was lost, and returns -EIO. */
int lock_explain_loss(struct problem *problem);

/* For the rest of the client */

struct locks {
    struct lock_state *states; /* Hashed by subject. */
    struct lock_state *unreviewed; /* For the next step. */
    struct lock_state *postponed; /* Until fewer commands are under way. */
    uint32_t command_count; /* Under way. At most LOCK_COMMANDS_MAX. */
    bool inherited; /* The mount may hold locks that no owner has claimed. */
    uint64_t saved_index; /* The metadata index of the ledger's latest lock; 0 once reached. */
};

/* After a command that changed one subject's lock or cursor, or perhaps any. */
void locks_on_change(struct client *client, uint64_t subject);
void locks_on_any_change(struct client *client);

uint64_t locks_step(struct client *client);
void locks_end_calls(struct client *client);
void locks_free(struct client *client);
