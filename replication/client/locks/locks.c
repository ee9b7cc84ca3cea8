/* This node's side of the locks. For each subject it keeps a claim, which compares what its owners
 * hold and want with what the metadata gives the node, and sends one command at a time until the
 * two agree. A command is never given up and belongs to no caller, so a caller that leaves cannot
 * leak a lock: if it is granted after all, the next command gives it back. */
#include "replication/client/locks/locks.h"

#include <utlist.h>

#include "replication/client/appender.h"
#include "replication/client/client_partition.h"
#include "replication/client/locks/commit_barrier.h"
#include "replication/metadata/cursor_table.h"
#include "replication/metadata/lock_table.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/runtime/metadata_barrier.h"

enum {
    /* The other slots stay free for failovers and names. */
    COMMANDS_MAX = COMMAND_SLOTS / 2,

    /* A caller that has had a signal may be dying, so it waits no longer than this. */
    INTERRUPTED_WAIT_MS = 2000,
};

struct lock {
    struct lock *prev, *next;
    struct lock_state *state;
    enum lock_mode mode;
    bool lost;
    void (*changed)(void *context);
    void *context;
};

/* One call. With LOCK_NONE it only waits until the node and the cluster agree. */
struct waiter {
    struct waiter *prev, *next;
    struct lock *lock; /* NULL once it is decided. */
    struct call *call;
    enum lock_mode mode;
    bool block;
    bool interrupted; /* It was blocking, until a signal came. */
    bool refreshes; /* It needs a command even if they do agree. */
    uint64_t began_ms;
    bool asked; /* A command has spoken for it. Nothing is granted on older news. */
    bool refused_once;
    struct problem *problem; /* The decision, if it is a failure. Owned. */

    /* Holds its deadline. It also ends the call, so that no callback runs amid a claim's lists. */
    struct wait wait;
};

struct lock_state {
    struct client *client;
    uint64_t subject;
    struct lock *locks;
    uint32_t holder_counts[LOCK_EXCLUSIVE + 1]; /* Of `locks`, by mode. */
    struct waiter *waiters; /* The undecided, oldest first. */

    uint64_t fencing_token; /* The node's, when an owner was last granted the lock. */

    bool written; /* This node has written to the file since the claim was made. */
    bool barrier_due; /* An owner has given way since the last barrier began. */
    bool at_barrier;
    struct commit_barrier barrier;

    struct call proposal;

    struct lock_state **list; /* The one that it is on, or NULL. */
    struct lock_state *prev, *next;
    UT_hash_handle hh;
};

static void enlist(struct lock_state *state, struct lock_state **list)
{
    if (state->list) {
        assert(state->next || *state->list != state || state->prev == state);
        DL_DELETE(*state->list, state);
    }
    state->list = list;
    if (list)
        DL_APPEND(*list, state);
}

static void review_soon(struct lock_state *state)
{
    enlist(state, &state->client->locks.unreviewed);
    state->client->runtime->again = true;
}

/* Before its registration the metadata speaks of the node's last run. */
static bool may_hold(const struct client *client)
{
    const struct runtime *runtime = client->runtime;
    return runtime->host.registered && nodeset_has(runtime->metadata->live, runtime->host.self);
}

static enum lock_mode granted(const struct lock_state *state)
{
    const struct client *client = state->client;
    const struct meta_lock *lock = lock_table_find(client->runtime->metadata, state->subject);
    return may_hold(client) ? lock_table_held(lock, client->runtime->host.self) : LOCK_NONE;
}

static enum lock_mode queued(const struct lock_state *state)
{
    const struct client *client = state->client;
    const struct meta_lock *lock = lock_table_find(client->runtime->metadata, state->subject);
    return may_hold(client) ? lock_table_awaited(lock, client->runtime->host.self) : LOCK_NONE;
}

static uint64_t fencing_token(const struct client *client)
{
    return may_hold(client)
               ? client->runtime->metadata->nodes[client->runtime->host.self]->fencing_token
               : 0;
}

static bool of_records(const struct lock_state *state)
{
    return state->subject & SUBJECT_RECORDS;
}

/* Meanwhile the node keeps what it holds, and grants nothing. */
static bool committing(const struct lock_state *state)
{
    return state->barrier_due || state->at_barrier;
}

static enum lock_mode in_use(const struct lock_state *state)
{
    if (state->holder_counts[LOCK_EXCLUSIVE])
        return LOCK_EXCLUSIVE;
    return state->holder_counts[LOCK_SHARED] ? LOCK_SHARED : LOCK_NONE;
}

static void set_mode(struct lock *lock, enum lock_mode mode)
{
    lock->state->holder_counts[lock->mode]--;
    lock->state->holder_counts[mode]++;
    lock->mode = mode;
}

static void give_way(struct lock *lock, enum lock_mode kept)
{
    if (lock->mode == LOCK_NONE)
        return;
    set_mode(lock, kept);
    lock->state->barrier_due |= lock->state->written;
    review_soon(lock->state);
}

/* NULL if it has been removed, or for a cursor's lock. */
static const struct meta_file *file_of(const struct lock_state *state)
{
    return rotation_chain_live(state->client->runtime->metadata, state->subject & ~SUBJECT_RECORDS);
}

static void report(const struct lock_state *state, const struct problem *problem)
{
    const struct meta_cursor *cursor =
        cursor_table_find(state->client->runtime->metadata, state->subject);
    const struct meta_file *file = file_of(state);
    if (cursor)
        errors_add(state->client->runtime, cursor->partition->id, cursor->file_name, problem);
    else
        errors_add(state->client->runtime, file ? file->partition->id : 0, file ? file->name : NULL,
                   problem);
}

/* Waiters */

/* `problem` is NULL on success. */
static void decide(struct waiter *waiter, const struct problem *problem)
{
    struct lock_state *state = waiter->lock->state;
    DL_DELETE(state->waiters, waiter);
    waiter->lock = NULL;
    waiter->problem = problem ? memory_copy(problem, sizeof *problem) : NULL;
    waiter->call->interrupt = NULL;
    if (!waiter->block)
        wait_cancel(state->client->runtime, &waiter->wait);
    wait_start(state->client->runtime, &waiter->wait);
}

static void refuse(struct waiter *waiter, int code, const char *cause)
{
    struct problem problem;
    problem_set(&problem, code, "%s", cause);
    decide(waiter, &problem);
}

static int explain_taken(const struct waiter *waiter, struct problem *problem)
{
    return problem_set(problem, waiter->interrupted ? -EINTR : -EWOULDBLOCK,
                       "someone else holds the lock");
}

static void refuse_as_taken(struct waiter *waiter)
{
    struct problem problem;
    explain_taken(waiter, &problem);
    decide(waiter, &problem);
}

static bool decided(const struct wait *wait)
{
    return !CONTAINER_OF(wait, const struct waiter, wait)->lock;
}

/* For one that was not decided in time. */
static void give_up(struct waiter *waiter, int rc)
{
    struct lock_state *state = waiter->lock->state;
    DL_DELETE(state->waiters, waiter);
    review_soon(state);
    if (waiter->mode == LOCK_NONE)
        return;

    waiter->problem = memory_zeroed(sizeof *waiter->problem);
    if (rc == -ENOTCONN) {
        errors_explain_stop(waiter->problem);
        return;
    }
    if (waiter->interrupted || state->at_barrier) {
        explain_taken(waiter, waiter->problem);
        return;
    }
    problem_set(waiter->problem, -ENOLCK,
                "this node is fenced or hears no controller, so it can take no lock");
    problem_remedy(waiter->problem, "bring back a majority of the voters in .cluster/nodes");
    report(state, waiter->problem);
}

static void on_wait_end(struct wait *wait, int rc)
{
    struct waiter *waiter = CONTAINER_OF(wait, struct waiter, wait);
    if (waiter->lock)
        give_up(waiter, rc);
    if (waiter->problem)
        call_fail(waiter->call, waiter->problem);
    else
        call_finish(waiter->call, 0);
    free(waiter->problem);
    free(waiter);
}

/* On a local disk a signal ends only a wait for a holder. So a blocking call goes on as one that
 * does not block, which finds out whether there is a holder. */
static void interrupt(struct call *call)
{
    struct waiter *waiter = call->holder;
    struct lock_state *state = waiter->lock->state;
    review_soon(state);
    if (waiter->mode == LOCK_NONE) {
        decide(waiter, NULL);
        return;
    }
    if (!waiter->block)
        wait_cancel(state->client->runtime, &waiter->wait);
    waiter->interrupted |= waiter->block;
    waiter->block = false;
    waiter->wait.deadline_ms = waiter->began_ms + INTERRUPTED_WAIT_MS;
    wait_start(state->client->runtime, &waiter->wait);
}

/* Fills in the rest of `model`, which has its lock, its call and what it asks for. */
static void add_waiter(struct waiter model)
{
    struct lock_state *state = model.lock->state;
    struct runtime *runtime = state->client->runtime;
    if (runtime->closing) {
        call_finish(model.call, -ENOTCONN);
        return;
    }

    struct waiter *waiter = memory_copy(&model, sizeof model);
    waiter->began_ms = runtime_now(runtime);
    waiter->wait = (struct wait){
        .deadline_ms =
            waiter->began_ms + (waiter->mode == LOCK_NONE ? OUTAGE_TIMEOUT_MS : COMMAND_TIMEOUT_MS),
        .over = decided,
        .done = on_wait_end,
    };
    DL_APPEND(state->waiters, waiter);
    review_soon(state);

    /* One that may wait for hours stays off the list that every step looks through. */
    if (!waiter->block)
        wait_start(runtime, &waiter->wait);
    waiter->call->holder = waiter;
    waiter->call->interrupt = interrupt;
}

/* Whether another owner on this node is in its way. */
static bool obstructed(const struct waiter *waiter)
{
    enum lock_mode used = in_use(waiter->lock->state);
    return !of_records(waiter->lock->state) && waiter->mode > waiter->lock->mode &&
           (used == LOCK_EXCLUSIVE || (used == LOCK_SHARED && waiter->mode == LOCK_EXCLUSIVE));
}

/* Barriers */

static void set_release_deadlines(struct lock_state *state, uint64_t wait_ms)
{
    for (struct waiter *each = state->waiters; each; each = each->next) {
        if (each->mode != LOCK_NONE || each->refreshes)
            continue;
        wait_cancel(state->client->runtime, &each->wait);
        each->wait.deadline_ms = runtime_now(state->client->runtime) + wait_ms;
        wait_start(state->client->runtime, &each->wait);
    }
}

static void on_barrier_end(struct commit_barrier *barrier)
{
    struct lock_state *state = CONTAINER_OF(barrier, struct lock_state, barrier);
    state->at_barrier = false;
    set_release_deadlines(state, OUTAGE_TIMEOUT_MS);
    review_soon(state);
}

static void start_barrier(struct lock_state *state)
{
    state->barrier_due = false;
    state->barrier.done = on_barrier_end;
    state->at_barrier =
        commit_barrier_start(&state->barrier, state->client, state->subject & ~SUBJECT_RECORDS);
    if (state->at_barrier)
        set_release_deadlines(
            state, file_of(state)->partition->settings.value[SETTING_DELIVERY_TIMEOUT_MS]);
}

/* Claims */

static void serve(struct lock_state *state, struct waiter *waiter)
{
    struct lock *lock = waiter->lock;
    if (waiter->mode > lock->mode && !of_records(state))
        give_way(lock, LOCK_NONE); /* Or it would stand in its own way. */

    if (obstructed(waiter)) {
        waiter->asked = false; /* Other nodes get their turn before it does. */
        if (!waiter->block)
            refuse_as_taken(waiter);
    } else if (committing(state)) {
        return;
    } else if (waiter->mode != LOCK_NONE && waiter->mode <= lock->mode) {
        decide(waiter, NULL); /* Another thread has got it for the same owner. */
    } else if (waiter->asked && !state->proposal.pending && waiter->mode <= granted(state)) {
        set_mode(lock, MAX(lock->mode, waiter->mode));
        lock->lost &= waiter->mode == LOCK_NONE;
        state->fencing_token = fencing_token(state->client);
        decide(waiter, NULL);
    }
}

static void on_idle(struct call *call, int rc)
{
    (void)rc;
    struct lock_state *state = CONTAINER_OF(call, struct lock_state, proposal);
    review_soon(state);
}

/* Whether it shares a record lock with another node, and each waits for the other to let go. */
static bool deadlocked(const struct lock_state *state, const struct waiter *waiter)
{
    const struct meta_lock *lock =
        lock_table_find(state->client->runtime->metadata, state->subject);
    return waiter->lock->mode == LOCK_SHARED && queued(state) == LOCK_EXCLUSIVE &&
           nodeset_count(lock->holders & lock->waiting) > 1;
}

/* Returns whether the waiter is to ask a second time. The kernel tells a node of a close() only
 * after that has returned, so the release of a holder that has just exited may still be on its way.
 * It has been sent by the time that its node has heard of the first attempt. */
static bool judge(struct lock_state *state, struct waiter *waiter, const struct problem *problem)
{
    if (waiter->asked && waiter->refreshes && !waiter->refused_once &&
        lock_held_elsewhere(waiter->lock) != LOCK_NONE) {
        waiter->asked = false;
        waiter->refused_once = true;
        return true;
    }
    if (!waiter->asked || waiter->mode <= granted(state))
        return false;
    if (problem && problem->code == -ENOLCK) {
        report(state, problem);
        decide(waiter, problem);
        return false;
    }
    if (waiter->block && deadlocked(state, waiter)) {
        refuse(waiter, -EDEADLK, "another host waits for this lock, and holds it too");
        return false;
    }
    if (waiter->block || problem)
        return false;
    if (waiter->refused_once) {
        refuse_as_taken(waiter);
        return false;
    }
    waiter->refused_once = true;
    return true;
}

static void on_command_end(struct call *call, int rc)
{
    struct lock_state *state = CONTAINER_OF(call, struct lock_state, proposal);
    state->client->locks.command_count--;
    bool ask_again = false;
    struct waiter *waiter;
    struct waiter *next;
    DL_FOREACH_SAFE(state->waiters, waiter, next)
        ask_again |= judge(state, waiter, rc < 0 ? call->problem : NULL);

    call_begin(call, on_idle);
    if (ask_again)
        metadata_barrier_start(state->client->runtime, call);
    else
        call_finish(call, 0);
}

/* The waiter to speak for: one that will not wait, else the most modest. NULL if there is none. */
static const struct waiter *choose(const struct lock_state *state)
{
    const struct waiter *best = NULL;
    for (const struct waiter *each = state->waiters; each; each = each->next) {
        if (each->mode == LOCK_NONE || obstructed(each))
            continue;
        if (!each->block)
            return each;
        if (!best || each->mode < best->mode)
            best = each;
    }
    return best;
}

/* A command that asks for a record lock lets go of nothing. So what the node no longer uses goes
 * back by a command of its own, if any node waits. */
static bool must_yield(const struct lock_state *state)
{
    return of_records(state) && granted(state) > in_use(state) &&
           lock_table_find(state->client->runtime->metadata, state->subject)->waiting;
}

static bool refresh_due(const struct lock_state *state)
{
    for (const struct waiter *each = state->waiters; each; each = each->next) {
        if (each->refreshes && !each->asked)
            return true;
    }
    return false;
}

static void mark_asked(struct lock_state *state, enum lock_mode mode)
{
    for (struct waiter *each = state->waiters; each; each = each->next)
        each->asked = each->mode == LOCK_NONE || (each->mode == mode && !obstructed(each));
}

static void send_command(struct lock_state *state, enum lock_mode mode, bool queue)
{
    struct command command = {
        .type = COMMAND_LOCK, .file = state->subject, .lock_mode = mode, .queue = queue};
    state->client->locks.command_count++;
    proposals_submit(state->client->runtime, &command,
                     call_begin(&state->proposal, on_command_end));
}

static void free_lock_state(struct lock_state *state)
{
    enlist(state, NULL);
    HASH_DELETE(hh, state->client->locks.states, state);
    free(state);
}

static void serve_all(struct lock_state *state)
{
    struct waiter *waiter;
    struct waiter *next;
    DL_FOREACH_SAFE(state->waiters, waiter, next)
        serve(state, waiter);
}

static void review(struct lock_state *state)
{
    struct client *client = state->client;
    enlist(state, NULL);
    if (state->barrier_due && !state->at_barrier)
        start_barrier(state);
    serve_all(state);
    if (state->proposal.pending || committing(state))
        return;

    const struct waiter *chosen = may_hold(client) && !must_yield(state) ? choose(state) : NULL;
    enum lock_mode wanted = chosen ? chosen->mode : LOCK_NONE;
    enum lock_mode mode = MAX(wanted, in_use(state));
    bool queue = chosen && chosen->block;
    bool agreed = chosen ? queue && queued(state) == mode
                         : granted(state) == mode && queued(state) == LOCK_NONE;
    agreed &= !refresh_due(state);
    if (!agreed && client->locks.command_count >= COMMANDS_MAX) {
        enlist(state, &client->locks.postponed);
        return;
    }

    mark_asked(state, wanted);
    if (!agreed)
        send_command(state, mode, queue);
    else if (state->locks)
        serve_all(state);
    else
        free_lock_state(state);
}

static void on_changed(struct lock_state *state)
{
    review_soon(state);
    if (in_use(state) == LOCK_NONE)
        return;

    /* One snapshot may bring both the loss and a later grant. */
    bool lost =
        in_use(state) > granted(state) || state->fencing_token != fencing_token(state->client);
    for (struct lock *lock = state->locks; lock; lock = lock->next) {
        if (lock->mode == LOCK_NONE)
            continue;
        if (lock->changed)
            lock->changed(lock->context);
        if (lost) {
            lock->lost = true;
            give_way(lock, LOCK_NONE);
        }
    }
    if (lost && state->client->runtime->phase == PHASE_RUNNING) {
        struct problem problem;
        problem_set(&problem, -ENOLCK,
                    "this node was fenced, which released a lock that a process here still held");
        problem_remedy(&problem, "check what that process has done since; a larger "
                                 "node.timeout.ms rides out longer pauses");
        report(state, &problem);
    }
}

static struct lock_state *find_lock_state(const struct client *client, uint64_t subject)
{
    struct lock_state *state;
    HASH_FIND(hh, client->locks.states, &subject, sizeof subject, state);
    return state;
}

void locks_on_change(struct client *client, uint64_t subject)
{
    struct lock_state *state = find_lock_state(client, subject);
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
    DL_FOREACH_SAFE(locks->postponed, state, next) {
        if (locks->command_count >= COMMANDS_MAX)
            break;
        review(state);
    }
    DL_FOREACH_SAFE(locks->unreviewed, state, next)
        review(state);
    return NEVER;
}

void locks_end_calls(struct client *client)
{
    struct problem problem;
    errors_explain_stop(&problem);
    for (struct lock_state *state = client->locks.states; state; state = state->hh.next) {
        while (state->waiters)
            decide(state->waiters, &problem);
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
        free_lock_state(state);
    }
}

/* Owners */

struct lock *lock_open(struct client *client, uint64_t subject)
{
    struct lock_state *state = find_lock_state(client, subject);
    if (!state) {
        state = memory_zeroed(sizeof *state);
        state->client = client;
        state->subject = subject;
        HASH_ADD(hh, client->locks.states, subject, sizeof subject, state);
    }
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

void lock_close(struct lock *lock)
{
    struct lock_state *state = lock->state;
    struct waiter *waiter;
    struct waiter *next;
    DL_FOREACH_SAFE(state->waiters, waiter, next) {
        if (waiter->lock == lock)
            refuse(waiter, -EBADF, "the descriptor was closed");
    }
    give_way(lock, LOCK_NONE);
    state->holder_counts[LOCK_NONE]--;
    DL_DELETE(state->locks, lock);
    free(lock);
    review_soon(state);
}

void lock_set(struct lock *lock, enum lock_mode mode, bool block, struct call *call)
{
    struct lock_state *state = lock->state;
    if (mode < lock->mode) {
        lock_release(lock, mode, call);
        return;
    }

    /* The owner of a record lock may be after a range that another has just given up. */
    if (mode == lock->mode && !(mode != LOCK_NONE && of_records(state) && committing(state))) {
        call_finish(call, 0);
        return;
    }
    if (!of_records(state))
        give_way(lock, LOCK_NONE);
    add_waiter((struct waiter){.lock = lock, .call = call, .mode = mode, .block = block});
}

void lock_release(struct lock *lock, enum lock_mode kept, struct call *call)
{
    assert(kept <= lock->mode);
    give_way(lock, kept);
    if (call)
        add_waiter((struct waiter){.lock = lock, .call = call});
}

enum lock_mode lock_held(const struct lock *lock)
{
    return lock->mode;
}

enum lock_mode lock_held_elsewhere(const struct lock *lock)
{
    const struct runtime *runtime = lock->state->client->runtime;
    const struct meta_lock *meta = lock_table_find(runtime->metadata, lock->state->subject);
    nodeset others = meta ? meta->holders & ~nodeset_of(runtime->host.self) : 0;
    return others ? lock_table_held(meta, nodeset_first(others)) : LOCK_NONE;
}

void lock_refresh(struct lock *lock, struct call *call)
{
    if (granted(lock->state) == LOCK_EXCLUSIVE)
        call_finish(call, 0);
    else
        add_waiter((struct waiter){.lock = lock, .call = call, .refreshes = true});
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
    struct lock_state *state = find_lock_state(client, subject);
    if (state)
        state->written = true;
}

void lock_note_write(struct handle *handle, bool locked)
{
    mark_written(handle->partition->client, handle->chain);
    mark_written(handle->partition->client, handle->chain | SUBJECT_RECORDS);
    if (!handle->appender)
        handle->appender = appender_open(&handle->partition->producer, handle->chain);
    appender_set_locked(handle->appender, locked);
}

int lock_explain_loss(struct problem *problem)
{
    return appender_explain_lost_lock(problem);
}
