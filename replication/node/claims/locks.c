/* This node's side of the locks. For each subject it keeps a claim, which compares what its owners
 * hold and want with what the metadata gives the node, and sends one command at a time until the
 * two agree. A command is never given up and belongs to no caller, so a caller that leaves cannot
 * leak a lock: if it is granted after all, the next command gives it back. */
#include "replication/node/claims/locks.h"

#include <utlist.h>

#include "replication/controller/cursor_table.h"
#include "replication/controller/lineage.h"
#include "replication/controller/lock_table.h"
#include "replication/node/internal.h"

/* The other slots stay free for failovers and names. */
enum { COMMANDS_MAX = COMMAND_SLOTS / 2 };

struct lock {
    struct lock *prev, *next;
    struct claim *claim;
    enum lock_mode mode;
    void (*changed)(void *context);
    void *context;
};

/* One lock_set(). With LOCK_NONE it only waits for the cluster to hear of a release. */
struct waiter {
    struct waiter *prev, *next;
    struct lock *lock; /* NULL once it is decided. */
    struct call *call;
    enum lock_mode mode;
    bool block;
    bool asked; /* A command has spoken for it. Nothing is granted on older news. */
    bool refused_once;
    struct problem *problem; /* The decision, if it is a failure. Owned. */

    /* Holds its deadline. It also ends the call, so that no callback runs amid a claim's lists. */
    struct wait wait;
};

struct claim {
    struct node *node;
    uint64_t subject;
    struct lock *locks;
    uint32_t holder_counts[LOCK_EXCLUSIVE + 1]; /* Of `locks`, by mode. */
    struct waiter *waiters; /* The undecided, oldest first. */

    bool busy; /* With `proposal`. */
    struct call proposal;

    struct claim **list; /* The one that it is on, or NULL. */
    struct claim *prev, *next;
    UT_hash_handle hh;
};

static void enlist(struct claim *claim, struct claim **list)
{
    if (claim->list)
        DL_DELETE(*claim->list, claim);
    claim->list = list;
    if (list)
        DL_APPEND(*list, claim);
}

static void review_soon(struct claim *claim)
{
    enlist(claim, &claim->node->locks.unreviewed);
    claim->node->again = true;
}

/* Before its registration the metadata speaks of the node's last run. */
static bool may_hold(const struct node *node)
{
    return node->host.registered && nodeset_has(node->metadata->live, node->host.self);
}

static enum lock_mode granted(const struct claim *claim)
{
    const struct node *node = claim->node;
    const struct meta_lock *lock = lock_table_find(node->metadata, claim->subject);
    return may_hold(node) ? lock_table_held(lock, node->host.self) : LOCK_NONE;
}

static enum lock_mode queued(const struct claim *claim)
{
    const struct node *node = claim->node;
    const struct meta_lock *lock = lock_table_find(node->metadata, claim->subject);
    return may_hold(node) ? lock_table_awaited(lock, node->host.self) : LOCK_NONE;
}

static enum lock_mode in_use(const struct claim *claim)
{
    if (claim->holder_counts[LOCK_EXCLUSIVE])
        return LOCK_EXCLUSIVE;
    return claim->holder_counts[LOCK_SHARED] ? LOCK_SHARED : LOCK_NONE;
}

static void set_mode(struct lock *lock, enum lock_mode mode)
{
    lock->claim->holder_counts[lock->mode]--;
    lock->claim->holder_counts[mode]++;
    lock->mode = mode;
}

static void report(const struct claim *claim, const struct problem *problem)
{
    const struct metadata *metadata = claim->node->metadata;
    const struct meta_cursor *cursor = cursor_table_find(metadata, claim->subject);
    const struct meta_file *file =
        lineage_live(metadata, cursor ? cursor->lineage : claim->subject);
    node_report(claim->node, file ? file->partition->id : 0, file ? file->name : NULL, problem);
}

/* Waiters */

/* `problem` is NULL on success. */
static void decide(struct waiter *waiter, const struct problem *problem)
{
    struct claim *claim = waiter->lock->claim;
    DL_DELETE(claim->waiters, waiter);
    waiter->lock = NULL;
    waiter->problem = problem ? memory_copy(problem, sizeof *problem) : NULL;
    waiter->call->interrupt = NULL;
    if (!waiter->block)
        wait_cancel(claim->node, &waiter->wait);
    wait_start(claim->node, &waiter->wait);
}

static void refuse(struct waiter *waiter, int code, const char *cause)
{
    struct problem problem;
    problem_set(&problem, code, "%s", cause);
    decide(waiter, &problem);
}

static void refuse_as_taken(struct waiter *waiter)
{
    refuse(waiter, -EWOULDBLOCK, "someone else holds the lock");
}

static bool decided(const struct wait *wait)
{
    return !CONTAINER_OF(wait, const struct waiter, wait)->lock;
}

/* For one that was not decided in time. */
static void give_up(struct waiter *waiter, int rc)
{
    struct claim *claim = waiter->lock->claim;
    DL_DELETE(claim->waiters, waiter);
    review_soon(claim);
    if (waiter->mode == LOCK_NONE)
        return;

    waiter->problem = memory_zeroed(sizeof *waiter->problem);
    if (rc == -ENOTCONN) {
        errors_explain_stop(waiter->problem);
        return;
    }
    problem_set(waiter->problem, -ENOLCK,
                "this node is fenced or hears no controller, so it can take no lock");
    problem_remedy(waiter->problem, "bring back a majority of the voters in .cluster/nodes");
    report(claim, waiter->problem);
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

static void interrupt(struct call *call)
{
    struct waiter *waiter = call->holder;
    review_soon(waiter->lock->claim);
    refuse(waiter, -EINTR, "the caller was interrupted");
}

/* Whether another owner on this node is in its way. */
static bool obstructed(const struct waiter *waiter)
{
    enum lock_mode used = in_use(waiter->lock->claim);
    return waiter->mode > waiter->lock->mode &&
           (used == LOCK_EXCLUSIVE || (used == LOCK_SHARED && waiter->mode == LOCK_EXCLUSIVE));
}

/* Claims */

static void serve(struct claim *claim, struct waiter *waiter)
{
    struct lock *lock = waiter->lock;
    if (waiter->mode > lock->mode)
        set_mode(lock, LOCK_NONE); /* Or it would stand in its own way. */

    if (obstructed(waiter)) {
        waiter->asked = false; /* Other nodes get their turn before it does. */
        if (!waiter->block)
            refuse_as_taken(waiter);
    } else if (waiter->mode != LOCK_NONE && waiter->mode <= lock->mode) {
        decide(waiter, NULL); /* Another thread has got it for the same owner. */
    } else if (waiter->asked && !claim->busy && waiter->mode <= granted(claim)) {
        set_mode(lock, MAX(lock->mode, waiter->mode));
        decide(waiter, NULL);
    }
}

static void on_idle(struct call *call, int rc)
{
    (void)rc;
    struct claim *claim = CONTAINER_OF(call, struct claim, proposal);
    claim->busy = false;
    review_soon(claim);
}

/* Returns whether the waiter is to ask a second time. The kernel tells a node of a close() only
 * after that has returned, so the release of a holder that has just exited may still be on its way.
 * It has been sent by the time that its node has heard of the first attempt. */
static bool judge(struct claim *claim, struct waiter *waiter, const struct problem *problem)
{
    if (!waiter->asked || waiter->mode <= granted(claim))
        return false;
    if (problem && problem->code == -ENOLCK) {
        report(claim, problem);
        decide(waiter, problem);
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
    struct claim *claim = CONTAINER_OF(call, struct claim, proposal);
    claim->node->locks.command_count--;
    bool ask_again = false;
    struct waiter *waiter;
    struct waiter *next;
    DL_FOREACH_SAFE(claim->waiters, waiter, next)
        ask_again |= judge(claim, waiter, rc < 0 ? call->problem : NULL);

    *call = (struct call){.done = on_idle};
    if (ask_again)
        admin_await_spread(claim->node, call);
    else
        on_idle(call, 0);
}

/* The waiter to speak for: one that will not wait, else the most modest. NULL if there is none. */
static const struct waiter *choose(const struct claim *claim)
{
    const struct waiter *best = NULL;
    for (const struct waiter *each = claim->waiters; each; each = each->next) {
        if (each->mode == LOCK_NONE || obstructed(each))
            continue;
        if (!each->block)
            return each;
        if (!best || each->mode < best->mode)
            best = each;
    }
    return best;
}

static void mark_asked(struct claim *claim, enum lock_mode mode)
{
    for (struct waiter *each = claim->waiters; each; each = each->next)
        each->asked = each->mode == LOCK_NONE || (each->mode == mode && !obstructed(each));
}

static void send_command(struct claim *claim, enum lock_mode mode, bool queue)
{
    struct command command = {
        .type = COMMAND_LOCK, .file = claim->subject, .lock_mode = mode, .queue = queue};
    claim->busy = true;
    claim->node->locks.command_count++;
    claim->proposal = (struct call){.done = on_command_end};
    proposals_submit(claim->node, &command, &claim->proposal);
}

static void free_claim(struct claim *claim)
{
    enlist(claim, NULL);
    HASH_DELETE(hh, claim->node->locks.claims, claim);
    free(claim);
}

static void serve_all(struct claim *claim)
{
    struct waiter *waiter;
    struct waiter *next;
    DL_FOREACH_SAFE(claim->waiters, waiter, next)
        serve(claim, waiter);
}

static void review(struct claim *claim)
{
    struct node *node = claim->node;
    enlist(claim, NULL);
    serve_all(claim);
    if (claim->busy)
        return;

    const struct waiter *chosen = may_hold(node) ? choose(claim) : NULL;
    enum lock_mode mode = chosen ? chosen->mode : in_use(claim);
    bool queue = chosen && chosen->block;
    bool agreed = chosen ? queue && queued(claim) == mode
                         : granted(claim) == mode && queued(claim) == LOCK_NONE;
    if (!agreed && node->locks.command_count >= COMMANDS_MAX) {
        enlist(claim, &node->locks.postponed);
        return;
    }

    mark_asked(claim, chosen ? mode : LOCK_NONE);
    if (!agreed)
        send_command(claim, mode, queue);
    else if (claim->locks)
        serve_all(claim);
    else
        free_claim(claim);
}

static void on_changed(struct claim *claim)
{
    review_soon(claim);
    if (in_use(claim) == LOCK_NONE)
        return;

    bool lost = in_use(claim) > granted(claim);
    for (struct lock *lock = claim->locks; lock; lock = lock->next) {
        if (lock->mode != LOCK_NONE && lock->changed)
            lock->changed(lock->context);
        if (lost)
            set_mode(lock, LOCK_NONE);
    }
    if (lost && claim->node->phase == PHASE_RUNNING) {
        struct problem problem;
        problem_set(&problem, -ENOLCK,
                    "this node was fenced, which released a lock that a process here still held");
        problem_remedy(&problem, "check what that process has done since; a larger "
                                 "node.timeout.ms rides out longer pauses");
        report(claim, &problem);
    }
}

static struct claim *find_claim(const struct node *node, uint64_t subject)
{
    struct claim *claim;
    HASH_FIND(hh, node->locks.claims, &subject, sizeof subject, claim);
    return claim;
}

void locks_on_change(struct node *node, uint64_t subject)
{
    struct claim *claim = find_claim(node, subject);
    if (claim)
        on_changed(claim);
}

void locks_on_any_change(struct node *node)
{
    for (struct claim *claim = node->locks.claims; claim; claim = claim->hh.next)
        on_changed(claim);
}

uint64_t locks_step(struct node *node)
{
    struct locks *locks = &node->locks;
    struct claim *claim;
    struct claim *next;
    DL_FOREACH_SAFE(locks->postponed, claim, next) {
        if (locks->command_count >= COMMANDS_MAX)
            break;
        review(claim);
    }
    DL_FOREACH_SAFE(locks->unreviewed, claim, next)
        review(claim);
    return NEVER;
}

void locks_end_calls(struct node *node)
{
    struct problem problem;
    errors_explain_stop(&problem);
    for (struct claim *claim = node->locks.claims; claim; claim = claim->hh.next) {
        while (claim->waiters)
            decide(claim->waiters, &problem);
    }
}

void locks_free(struct node *node)
{
    struct claim *claim;
    struct claim *following;
    HASH_ITER(hh, node->locks.claims, claim, following) {
        struct lock *lock;
        struct lock *next;
        DL_FOREACH_SAFE(claim->locks, lock, next)
            free(lock);
        free_claim(claim);
    }
}

/* Owners */

struct lock *lock_open(struct node *node, uint64_t subject)
{
    struct claim *claim = find_claim(node, subject);
    if (!claim) {
        claim = memory_zeroed(sizeof *claim);
        claim->node = node;
        claim->subject = subject;
        HASH_ADD(hh, node->locks.claims, subject, sizeof subject, claim);
    }
    struct lock *lock = memory_zeroed(sizeof *lock);
    lock->claim = claim;
    claim->holder_counts[LOCK_NONE]++;
    DL_APPEND(claim->locks, lock);
    return lock;
}

void lock_close(struct lock *lock)
{
    struct claim *claim = lock->claim;
    struct waiter *waiter;
    struct waiter *next;
    DL_FOREACH_SAFE(claim->waiters, waiter, next) {
        if (waiter->lock == lock)
            refuse(waiter, -EBADF, "the descriptor was closed");
    }
    claim->holder_counts[lock->mode]--;
    DL_DELETE(claim->locks, lock);
    free(lock);
    review_soon(claim);
}

void lock_set(struct lock *lock, enum lock_mode mode, bool block, struct call *call)
{
    struct claim *claim = lock->claim;
    struct node *node = claim->node;
    if (mode == lock->mode || node->closing) {
        call_finish(call, node->closing ? -ENOTCONN : 0);
        return;
    }

    bool giving_way = mode < lock->mode;
    set_mode(lock, giving_way ? mode : LOCK_NONE);
    struct waiter *waiter = memory_zeroed(sizeof *waiter);
    *waiter = (struct waiter){
        .lock = lock,
        .call = call,
        .mode = giving_way ? LOCK_NONE : mode,
        .block = block && !giving_way,
        .wait = {.deadline_ms = node_now(node) + (giving_way ? PATIENCE_MS : COMMAND_TIMEOUT_MS),
                 .over = decided,
                 .done = on_wait_end},
    };
    DL_APPEND(claim->waiters, waiter);
    review_soon(claim);

    /* One that may wait for hours stays off the list that every step looks through. */
    if (!waiter->block)
        wait_start(node, &waiter->wait);
    call->holder = waiter;
    call->interrupt = giving_way ? NULL : interrupt;
}

enum lock_mode lock_held(const struct lock *lock)
{
    return lock->mode;
}

void lock_watch(struct lock *lock, void (*changed)(void *context), void *context)
{
    lock->changed = changed;
    lock->context = context;
}
