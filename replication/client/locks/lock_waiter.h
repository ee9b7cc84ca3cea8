/* A call that waits for a lock: its deadline, its interruption and its error. locks.c starts one,
 * and lock_review.c decides it. */
#pragma once

#include "replication/client/locks/lock_state.h"

/* One call of lock_set(), lock_release() or lock_refresh(). With LOCK_NONE it asks for nothing, and
 * only waits until the metadata agrees with what this node uses. */
struct lock_waiter {
    struct lock_waiter *prev, *next;
    struct lock *lock; /* NULL once it is decided. */
    struct call *call;
    enum lock_mode mode;
    bool block;
    bool interrupted; /* It was blocking, until a signal came. */
    bool refreshes; /* From lock_refresh(): it needs a command even if the two agree. */
    uint64_t began_ms;
    bool asked; /* A command was sent for it, or none is needed. Only then is it granted. */
    bool retried; /* It has found the lock taken once. See apply_outcome() in lock_review.c. */
    struct problem *problem; /* The decision, if it is a failure. Owned. */

    /* Has the deadline, and ends the call in a later step. So no callback runs while the lists of a
     * lock_state are being walked. */
    struct wait wait;
};

/* Starts a call. `model` has its lock, its call and what it asks for, and is copied. */
void lock_waiter_add(struct lock_waiter model);

/* Ends the call in a later step. `problem` is NULL on success, and is copied. */
void lock_waiter_decide(struct lock_waiter *waiter, const struct problem *problem);

void lock_waiter_refuse(struct lock_waiter *waiter, int code, const char *cause);
void lock_waiter_refuse_as_taken(struct lock_waiter *waiter);

/* Lets the calls of lock_release() wait for `wait_ms` from now. */
void lock_waiters_set_release_deadline(struct lock_state *state, uint64_t wait_ms);
