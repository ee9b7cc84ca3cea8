#include "replication/client/locks/locks.h"

#include <utlist.h>

#include "replication/client/appender_failure.h"
#include "replication/client/client_partition.h"
#include "replication/client/locks/lock_review.h"
#include "replication/client/locks/lock_waiter.h"
#include "replication/client/locks/saved_locks.h"
#include "replication/metadata/lock_table.h"

/* For the rest of the client */

static void on_changed(struct lock_state *state)
{
    lock_state_schedule(state);
    if (lock_state_in_use(state) == LOCK_NONE || locks_ahead_of_metadata(state->client))
        return;

    /* One snapshot may bring both the loss and a later grant. Then only the token shows the
     * loss. */
    bool lost = lock_state_in_use(state) > lock_state_granted(state) ||
                state->fencing_token != locks_fencing_token(state->client);
    for (struct lock *lock = state->locks; lock; lock = lock->next) {
        if (lock->mode == LOCK_NONE)
            continue;
        if (lock->changed)
            lock->changed(lock->context);
        if (lost) {
            lock->lost = true;
            lock_downgrade(lock, LOCK_NONE);
        }
    }
    if (lost && state->client->runtime->phase == PHASE_RUNNING)
        lock_state_report_loss(state);
}

void locks_on_change(struct client *client, uint64_t subject)
{
    struct lock_state *state = lock_state_find(client, subject);
    if (state)
        on_changed(state);
}

void locks_on_any_change(struct client *client)
{
    for (struct lock_state *state = client->locks.states; state; state = state->hh.next)
        on_changed(state);
}

uint64_t locks_step(struct client *client)
{
    struct locks *locks = &client->locks;
    struct lock_state *state;
    struct lock_state *next;
    if (locks->saved_index && !locks_ahead_of_metadata(client)) {
        locks->saved_index = 0;
        locks_on_any_change(client);
    }
    saved_locks_step(client);
    DL_FOREACH_SAFE(locks->postponed, state, next) {
        if (!locks_may_send(client))
            break;
        lock_review(state);
    }
    DL_FOREACH_SAFE(locks->unreviewed, state, next)
        lock_review(state);
    return NEVER;
}

void locks_end_calls(struct client *client)
{
    struct problem problem;
    errors_explain_stop(&problem);
    for (struct lock_state *state = client->locks.states; state; state = state->hh.next) {
        while (state->waiters)
            lock_waiter_decide(state->waiters, &problem);
    }
}

void locks_free(struct client *client)
{
    struct lock_state *state;
    struct lock_state *following;
    HASH_ITER(hh, client->locks.states, state, following) {
        struct lock *lock;
        struct lock *next;
        DL_FOREACH_SAFE(state->locks, lock, next)
            free(lock);
        lock_state_free(state);
    }
}

/* Owners */

struct lock *lock_open(struct client *client, uint64_t subject)
{
    struct lock_state *state = lock_state_obtain(client, subject);
    struct lock *lock = memory_zeroed(sizeof *lock);
    lock->state = state;
    state->holder_counts[LOCK_NONE]++;
    DL_APPEND(state->locks, lock);
    return lock;
}

struct lock *lock_open_records(struct client *client, uint64_t chain)
{
    return lock_open(client, chain | SUBJECT_RECORDS);
}

void lock_set_share_holder(struct lock *lock, holder_id share_holder)
{
    lock->share_holder = share_holder;
}

void lock_close(struct lock *lock)
{
    struct lock_state *state = lock->state;
    struct lock_waiter *waiter;
    struct lock_waiter *next;
    DL_FOREACH_SAFE(state->waiters, waiter, next) {
        if (waiter->lock == lock)
            lock_waiter_refuse(waiter, -EBADF, "the descriptor was closed");
    }
    lock->lost = false;
    lock_downgrade(lock, LOCK_NONE);
    saved_lock_save(lock);
    state->holder_counts[LOCK_NONE]--;
    DL_DELETE(state->locks, lock);
    free(lock);
    lock_state_schedule(state);
}

void lock_set(struct lock *lock, enum lock_mode mode, bool block, struct call *call)
{
    struct lock_state *state = lock->state;
    if (mode < lock->mode) {
        lock_release(lock, mode, call);
        return;
    }

    /* Asking for the mode that is held succeeds at once. But the owner of a record lock may want a
     * range that another has just released, so it waits for any commit barrier. */
    if (mode == lock->mode &&
        !(mode != LOCK_NONE && lock_state_is_fcntl(state) && lock_state_committing(state))) {
        call_finish(call, 0);
        return;
    }
    if (!lock_state_is_fcntl(state))
        lock_downgrade(lock, LOCK_NONE);
    lock_waiter_add((struct lock_waiter){.lock = lock, .call = call, .mode = mode, .block = block});
}

void lock_release(struct lock *lock, enum lock_mode kept, struct call *call)
{
    lock_downgrade(lock, kept);
    if (call)
        lock_waiter_add((struct lock_waiter){.lock = lock, .call = call});
}

enum lock_mode lock_held(const struct lock *lock)
{
    return lock->mode;
}

enum lock_mode lock_held_elsewhere(const struct lock *lock)
{
    const struct client *client = lock->state->client;
    const struct meta_lock *meta = lock_table_find(client->runtime->metadata, lock->state->subject);
    return lock_table_held_by_other(meta, client->options.lock_holder);
}

void lock_refresh(struct lock *lock, struct call *call)
{
    if (lock_state_granted(lock->state) == LOCK_EXCLUSIVE)
        call_finish(call, 0);
    else
        lock_waiter_add((struct lock_waiter){.lock = lock, .call = call, .refreshes = true});
}

bool lock_lost(const struct lock *lock)
{
    return lock->lost;
}

void lock_watch(struct lock *lock, void (*changed)(void *context), void *context)
{
    lock->changed = changed;
    lock->context = context;
}

static void mark_written(const struct client *client, uint64_t subject)
{
    struct lock_state *state = lock_state_find(client, subject);
    if (state)
        state->written = true;
}

void lock_note_write(struct handle *handle, bool locked)
{
    mark_written(handle->partition->client, handle->chain);
    mark_written(handle->partition->client, handle->chain | SUBJECT_RECORDS);
    appender_set_locked(handle_appender(handle), locked);
}

void lock_note_refused_write(struct handle *handle, uint32_t user, struct slice bytes)
{
    appender_note_lost_lock(handle_appender(handle), user, bytes);
}

int lock_explain_loss(struct problem *problem)
{
    return appender_explain_lost_lock(problem);
}
