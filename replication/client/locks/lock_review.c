#include "replication/client/locks/lock_review.h"

#include <utlist.h>

#include "replication/client/locks/lock_waiter.h"
#include "replication/client/state.h"
#include "replication/metadata/lock_table.h"
#include "replication/runtime/metadata_barrier.h"

/* Commit barriers */

static void on_barrier_end(struct commit_barrier *barrier)
{
    struct lock_state *state = CONTAINER_OF(barrier, struct lock_state, barrier);
    state->at_barrier = false;
    lock_waiters_set_release_deadline(state, OUTAGE_TIMEOUT_MS +
                                                 peers_disk_allowance_ms(state->client->runtime));
    lock_state_schedule(state);
}

static void start_barrier(struct lock_state *state)
{
    assert(state->barrier_due && !state->at_barrier);
    state->barrier_due = false;
    state->barrier.done = on_barrier_end;
    state->at_barrier =
        commit_barrier_start(&state->barrier, state->client, state->subject & ~SUBJECT_RECORDS);
    if (state->at_barrier)
        lock_waiters_set_release_deadline(
            state, lock_state_file(state)->partition->settings.value[SETTING_DELIVERY_TIMEOUT_MS]);
}

/* Granting to owners */

/* Whether another owner on this node holds a conflicting lock. For fcntl() locks, fs/ decides
 * that. */
static bool blocked_locally(const struct lock_waiter *waiter)
{
    enum lock_mode used = lock_state_in_use(waiter->lock->state);
    return !lock_state_is_fcntl(waiter->lock->state) && waiter->mode > waiter->lock->mode &&
           (used == LOCK_EXCLUSIVE || (used == LOCK_SHARED && waiter->mode == LOCK_EXCLUSIVE));
}

/* Grants or refuses a call, if that can be done without a command. */
static void serve(struct lock_state *state, struct lock_waiter *waiter)
{
    struct lock *lock = waiter->lock;
    if (waiter->mode > lock->mode && !lock_state_is_fcntl(state))
        lock_downgrade(lock, LOCK_NONE); /* Or its shared lock would block its own upgrade. */

    if (blocked_locally(waiter)) {
        waiter->asked = false; /* Other nodes get their turn before it does. */
        if (!waiter->block)
            lock_waiter_refuse_as_taken(waiter);
    } else if (lock_state_committing(state)) {
        return;
    } else if (waiter->mode != LOCK_NONE && waiter->mode <= lock->mode) {
        lock_waiter_decide(waiter, NULL); /* Another thread has got it for the same owner. */
    } else if (waiter->asked && !state->proposal.pending &&
               waiter->mode <= lock_state_granted(state)) {
        lock->lost &= waiter->mode == LOCK_NONE;
        state->fencing_token = locks_fencing_token(state->client);
        lock_set_mode(lock, MAX(lock->mode, waiter->mode));
        lock_waiter_decide(waiter, NULL);
    }
}

static void serve_all(struct lock_state *state)
{
    struct lock_waiter *waiter;
    struct lock_waiter *next;
    DL_FOREACH_SAFE(state->waiters, waiter, next)
        serve(state, waiter);
}

/* The outcome of a command */

static void on_proposal_end(struct call *call, int rc)
{
    (void)rc;
    struct lock_state *state = CONTAINER_OF(call, struct lock_state, proposal);
    lock_state_schedule(state);
}

/* Whether it shares a record lock with another node, and each waits for the other to let go. */
static bool deadlocked(const struct lock_state *state, const struct lock_waiter *waiter)
{
    const struct meta_lock *lock =
        lock_table_find(state->client->runtime->metadata, state->subject);
    return waiter->lock->mode == LOCK_SHARED && lock_state_queued(state) == LOCK_EXCLUSIVE &&
           lock_table_count(lock).both > 1;
}

/* Refuses a call if the command for it has failed. Returns whether it is to ask a second time
 * instead.
 *
 * The kernel tells a node of a close() only after that has returned. So a holder on another node
 * may have exited, while its release is still on its way. That node has sent the release by the
 * time it has applied our first attempt, so a second attempt after a metadata barrier comes
 * later. */
static bool apply_outcome(struct lock_state *state, struct lock_waiter *waiter,
                          const struct problem *problem)
{
    if (waiter->asked && waiter->refreshes && !waiter->retried &&
        lock_held_elsewhere(waiter->lock) != LOCK_NONE) {
        waiter->asked = false;
        waiter->retried = true;
        return true;
    }
    if (!waiter->asked || waiter->mode <= lock_state_granted(state))
        return false;
    if (problem && problem->code == -ENOLCK) {
        lock_state_report(state, problem);
        lock_waiter_decide(waiter, problem);
        return false;
    }
    if (waiter->block && deadlocked(state, waiter)) {
        lock_waiter_refuse(waiter, -EDEADLK, "another host waits for this lock, and holds it too");
        return false;
    }
    if (waiter->block || problem)
        return false;
    if (waiter->retried) {
        lock_waiter_refuse_as_taken(waiter);
        return false;
    }
    waiter->retried = true;
    return true;
}

static void on_command_end(struct call *call, int rc)
{
    struct lock_state *state = CONTAINER_OF(call, struct lock_state, proposal);
    assert(state->client->locks.command_count > 0);
    state->client->locks.command_count--;
    bool ask_again = false;
    struct lock_waiter *waiter;
    struct lock_waiter *next;
    DL_FOREACH_SAFE(state->waiters, waiter, next)
        ask_again |= apply_outcome(state, waiter, rc < 0 ? call->problem : NULL);

    call_begin(call, on_proposal_end);
    if (ask_again)
        metadata_barrier_start(state->client->runtime, call);
    else
        call_finish(call, 0);
}

/* The next command */

/* The call that the next command is for: a non-blocking one, or else the one that asks for the
 * weakest mode. NULL if there is none. */
static const struct lock_waiter *choose_waiter(const struct lock_state *state)
{
    const struct lock_waiter *best = NULL;
    for (const struct lock_waiter *each = state->waiters; each; each = each->next) {
        if (each->mode == LOCK_NONE || blocked_locally(each))
            continue;
        if (!each->block)
            return each;
        if (!best || each->mode < best->mode)
            best = each;
    }
    return best;
}

/* A command that asks for a record lock releases nothing. So if any node waits, what this node no
 * longer uses is first released by a command of its own. */
static bool must_yield(const struct lock_state *state)
{
    return lock_state_is_fcntl(state) && lock_state_granted(state) > lock_state_in_use(state) &&
           lock_table_count(lock_table_find(state->client->runtime->metadata, state->subject))
                   .waiting > 0;
}

/* Some calls need a command even if it changes nothing. One is a refresh. The other is an upgrade
 * while this node is queued already, since only a command's outcome is checked for a deadlock. */
static bool command_due(const struct lock_state *state, enum lock_mode wanted)
{
    bool may_upgrade = wanted == LOCK_EXCLUSIVE && lock_state_is_fcntl(state);
    for (const struct lock_waiter *each = state->waiters; each; each = each->next) {
        bool upgrades = may_upgrade && each->mode == wanted && each->lock->mode == LOCK_SHARED;
        if (!each->asked && (each->refreshes || upgrades))
            return true;
    }
    return false;
}

static void mark_asked(struct lock_state *state, enum lock_mode mode)
{
    for (struct lock_waiter *each = state->waiters; each; each = each->next)
        each->asked = each->mode == LOCK_NONE || (each->mode == mode && !blocked_locally(each));
}

static void send_command(struct lock_state *state, enum lock_mode mode, bool queue,
                         holder_id share_holder)
{
    struct command command = {
        .type = COMMAND_LOCK,
        .file = state->subject,
        .lock_mode = mode,
        .queue = queue,
        .share_holder = share_holder,
    };
    assert(locks_may_send(state->client) && !lock_state_committing(state));
    state->client->locks.command_count++;
    proposals_submit(state->client->runtime, &command,
                     call_begin(&state->proposal, on_command_end));
}

void lock_review(struct lock_state *state)
{
    struct client *client = state->client;
    assert(state->locks || !state->waiters);
    lock_state_move_to(state, NULL);
    if (state->barrier_due && !state->at_barrier)
        start_barrier(state);
    serve_all(state);
    if (state->proposal.pending || lock_state_committing(state) || locks_ahead_of_metadata(client))
        return;

    const struct lock_waiter *chosen =
        locks_may_ask(client) && !must_yield(state) ? choose_waiter(state) : NULL;
    enum lock_mode wanted = chosen ? chosen->mode : LOCK_NONE;
    enum lock_mode mode = MAX(wanted, lock_state_in_use(state));
    bool queue = chosen && chosen->block;
    bool agreed = chosen
                      ? queue && lock_state_queued(state) == mode
                      : lock_state_granted(state) == mode && lock_state_queued(state) == LOCK_NONE;
    agreed &= !command_due(state, wanted);
    if (!agreed && !locks_may_send(client)) {
        lock_state_move_to(state, &client->locks.postponed);
        return;
    }

    mark_asked(state, wanted);
    if (!agreed)
        send_command(state, mode, queue, chosen ? chosen->lock->share_holder : HOLDER_ROOT);
    else if (state->locks)
        serve_all(state);
    else
        lock_state_free(state);
}
