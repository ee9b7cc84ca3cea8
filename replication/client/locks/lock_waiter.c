#include "replication/client/locks/lock_waiter.h"

#include <utlist.h>

#include "replication/client/state.h"

/* A caller that has had a signal may be dying, so it waits no longer than this. */
enum { INTERRUPTED_WAIT_MS = 2000 };

void lock_waiter_decide(struct lock_waiter *waiter, const struct problem *problem)
{
    struct lock_state *state = waiter->lock->state;
    DL_DELETE(state->waiters, waiter);
    waiter->lock = NULL;
    waiter->problem = problem ? memory_copy(problem, sizeof *problem) : NULL;
    waiter->call->interrupt = NULL;
    wait_finish(&waiter->wait);
}

void lock_waiter_refuse(struct lock_waiter *waiter, int code, const char *cause)
{
    struct problem problem;
    problem_set(&problem, code, "%s", cause);
    lock_waiter_decide(waiter, &problem);
}

static int explain_taken(const struct lock_waiter *waiter, struct problem *problem)
{
    return problem_set(problem, waiter->interrupted ? -EINTR : -EWOULDBLOCK,
                       "someone else holds the lock");
}

void lock_waiter_refuse_as_taken(struct lock_waiter *waiter)
{
    struct problem problem;
    explain_taken(waiter, &problem);
    lock_waiter_decide(waiter, &problem);
}

/* The deadline has passed, or the node is closing. A release or a refresh succeeds anyway. */
static void give_up(struct lock_waiter *waiter, int rc)
{
    struct lock_state *state = waiter->lock->state;
    DL_DELETE(state->waiters, waiter);
    lock_state_schedule(state);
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
    lock_state_report(state, waiter->problem);
}

static void on_wait_end(struct wait *wait, int rc)
{
    struct lock_waiter *waiter = CONTAINER_OF(wait, struct lock_waiter, wait);
    if (waiter->lock)
        give_up(waiter, rc);
    if (waiter->problem)
        call_fail(waiter->call, waiter->problem);
    else
        call_finish(waiter->call, 0);
    free(waiter->problem);
    free(waiter);
}

/* On a local filesystem, a signal gives EINTR only if someone else holds the lock. So a blocking
 * call goes on as a non-blocking one, which finds out whether anyone does. */
static void interrupt(struct call *call)
{
    struct lock_waiter *waiter = call->holder;
    struct lock_state *state = waiter->lock->state;
    lock_state_schedule(state);
    if (waiter->mode == LOCK_NONE) {
        lock_waiter_decide(waiter, NULL);
        return;
    }
    waiter->interrupted |= waiter->block;
    waiter->block = false;
    wait_set_deadline(&waiter->wait, waiter->began_ms + INTERRUPTED_WAIT_MS +
                                         peers_disk_allowance_ms(state->client->runtime));
}

void lock_waiter_add(struct lock_waiter model)
{
    struct lock_state *state = model.lock->state;
    struct runtime *runtime = state->client->runtime;
    if (runtime->closing) {
        call_finish(model.call, -ENOTCONN);
        return;
    }

    struct lock_waiter *waiter = memory_copy(&model, sizeof model);
    waiter->began_ms = runtime_now(runtime);
    uint64_t wait_ms = waiter->mode == LOCK_NONE
                           ? OUTAGE_TIMEOUT_MS + peers_disk_allowance_ms(runtime)
                           : proposals_timeout_ms(runtime);
    waiter->wait = (struct wait){.deadline_ms = waiter->block ? NEVER : waiter->began_ms + wait_ms,
                                 .done = on_wait_end};
    DL_APPEND(state->waiters, waiter);
    lock_state_schedule(state);
    wait_start(runtime, &waiter->wait);
    waiter->call->holder = waiter;
    waiter->call->interrupt = interrupt;
}

void lock_waiters_set_release_deadline(struct lock_state *state, uint64_t wait_ms)
{
    for (struct lock_waiter *each = state->waiters; each; each = each->next) {
        if (each->mode != LOCK_NONE || each->refreshes)
            continue;
        wait_set_deadline(&each->wait, runtime_now(state->client->runtime) + wait_ms);
    }
}
