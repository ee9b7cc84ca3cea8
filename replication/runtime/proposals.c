#include "replication/runtime/proposals.h"

#include <utlist.h>

#include "replication/runtime/runtime.h"

/* Changes of controller and of links cause a resend at once; this covers what they miss. */
enum { RESEND_MS = 500, NO_SLOT = COMMAND_SLOTS };

struct proposal {
    struct proposal *prev, *next;
    struct runtime *runtime;
    struct call *call;
    struct command command; /* Its slot is NO_SLOT while it is queued. Its exceptions are owned. */
    uint64_t deadline_ms;
    uint64_t resend_ms;
    bool sent; /* So it may be applied even if the call fails. */
};

/* Frees a proposal and returns its call, still to be ended. */
static struct call *withdraw(struct proposal *proposal)
{
    struct proposals *proposals = &proposal->runtime->proposals;
    struct call *call = proposal->call;
    assert(proposals->count > 0);
    assert(proposal->command.slot == NO_SLOT ||
           proposals->slots[proposal->command.slot] == proposal);
    if (proposal->command.slot == NO_SLOT)
        DL_DELETE(proposals->queue, proposal);
    else
        proposals->slots[proposal->command.slot] = NULL;
    proposals->count--;
    proposal->runtime->again = true;
    free((void *)proposal->command.exceptions.data);
    free(proposal);
    return call;
}

static int explain_outage(int code, struct problem *problem)
{
    problem_set(problem, code, "no controller answers, so %s",
                code == -EROFS ? "names and settings cannot change"
                               : "it is not known whether the change was made");
    return problem_remedy(problem, "bring back a majority of the voters in .cluster/nodes");
}

static void interrupt(struct call *call)
{
    struct proposal *proposal = call->holder;
    struct problem problem;
    if (proposal->sent)
        explain_outage(-ETIMEDOUT, &problem);
    else
        problem_set(&problem, -EINTR, "the caller was interrupted");
    call_fail(withdraw(proposal), &problem);
}

static void submit(struct runtime *runtime, const struct command *command, uint64_t deadline_ms,
                   struct call *call)
{
    struct proposal *proposal = memory_zeroed(sizeof *proposal);
    *proposal = (struct proposal){
        .runtime = runtime, .call = call, .command = *command, .deadline_ms = deadline_ms};
    struct command *copy = &proposal->command;
    copy->origin = runtime->host.self;
    copy->incarnation = runtime->host.incarnation;
    copy->slot = NO_SLOT;
    copy->exceptions.data = memory_copy(command->exceptions.data, command->exceptions.size);

    /* These go first: no other command is accepted before the registration, and a failover should
     * not wait behind a long queue. */
    if (command->type == COMMAND_REGISTER || command->type == COMMAND_SET_NODE_STATE)
        DL_PREPEND(runtime->proposals.queue, proposal);
    else
        DL_APPEND(runtime->proposals.queue, proposal);
    runtime->proposals.count++;
    runtime->again = true;
    call->holder = proposal;
    call->interrupt = interrupt;
}

void proposals_submit(struct runtime *runtime, const struct command *command, struct call *call)
{
    submit(runtime, command, NEVER, call);
}

void proposals_submit_bounded(struct runtime *runtime, const struct command *command,
                              struct call *call)
{
    struct problem problem;
    if (runtime->closing || runtime->phase != PHASE_RUNNING) {
        errors_explain_stop(&problem);
        call_fail(call, &problem);
    } else if (runtime->proposals.outage && !runtime->controller) {
        explain_outage(-EROFS, &problem);
        call_fail(call, &problem);
    } else {
        submit(runtime, command, runtime_now(runtime) + COMMAND_TIMEOUT_MS, call);
    }
}

bool proposals_backlogged(const struct runtime *runtime)
{
    return runtime->proposals.count >= 8 * COMMAND_SLOTS;
}

const struct command *proposals_awaited(const struct runtime *runtime,
                                        const struct command *applied)
{
    const struct proposal *proposal = runtime->proposals.slots[applied->slot];
    bool same = proposal && applied->origin == runtime->host.self &&
                applied->serial == proposal->command.serial;
    return same ? &proposal->command : NULL;
}

void proposals_on_applied(struct runtime *runtime)
{
    struct proposals *proposals = &runtime->proposals;
    const struct meta_node *meta = runtime->metadata->nodes[runtime->host.self];
    proposals->outage = false;
    if (!proposals->count || !meta || meta->incarnation != runtime->host.incarnation)
        return;

    for (size_t slot = 0; slot < COMMAND_SLOTS; slot++) {
        const struct outcome *outcome = &meta->outcomes[slot];
        if (!proposals->slots[slot] || proposals->slots[slot]->command.serial != outcome->serial)
            continue;

        struct problem problem;
        struct call *call = withdraw(proposals->slots[slot]);
        call->id = outcome->id;
        if (refusal_explain(outcome->refusal, &problem) < 0)
            call_fail(call, &problem);
        else
            call_finish(call, 0);
    }
}

void proposals_resend(struct runtime *runtime)
{
    for (size_t slot = 0; slot < COMMAND_SLOTS; slot++) {
        if (runtime->proposals.slots[slot])
            runtime->proposals.slots[slot]->resend_ms = 0;
    }
    runtime->again = true;
}

static void send(struct proposal *proposal, uint64_t now_ms)
{
    struct buffer bytes = {0};
    command_encode(&proposal->command, &bytes);
    struct message message = {.type = MESSAGE_PROPOSE, .payload = buffer_slice(&bytes)};
    outbox_send(proposal->runtime, proposal->runtime->controller, &message);
    buffer_free(&bytes);
    proposal->sent = true;
    proposal->resend_ms = now_ms + RESEND_MS;
}

static void take_slot(struct runtime *runtime, uint32_t slot)
{
    struct proposals *proposals = &runtime->proposals;
    struct proposal *proposal = proposals->queue;
    if (!proposal || !(runtime->host.registered || proposal->command.type == COMMAND_REGISTER))
        return;
    assert(!proposals->slots[slot] && proposal->command.slot == NO_SLOT);
    DL_DELETE(proposals->queue, proposal);
    proposal->command.slot = slot;
    proposal->command.serial = ++proposals->last_serial;
    proposals->slots[slot] = proposal;

    /* The command is dated here, and not when it is submitted. Only with a controller in reach is a
     * node that has just started sure to have heard another node's clock. */
    struct cluster_time time = cluster_clock_read(&runtime->host.cluster_clock);
    proposal->command.time_ns = time.earliest_ns;
    proposal->command.margin_ms = time.latest_ns / NS_PER_MS - time.earliest_ns / NS_PER_MS;
}

/* The proposal whose deadline comes first. All timeouts are equal, so in the queue that is the
 * first one that has a deadline. */
static struct proposal *most_urgent(const struct proposals *proposals)
{
    struct proposal *best = proposals->queue;
    while (best && best->next && best->deadline_ms == NEVER)
        best = best->next;
    for (size_t slot = 0; slot < COMMAND_SLOTS; slot++) {
        struct proposal *proposal = proposals->slots[slot];
        if (proposal && (!best || proposal->deadline_ms < best->deadline_ms))
            best = proposal;
    }
    return best;
}

/* Returns the next deadline. */
static uint64_t expire(struct runtime *runtime, uint64_t now_ms)
{
    struct proposal *proposal;
    while ((proposal = most_urgent(&runtime->proposals))) {
        struct problem problem;
        if (runtime->closing) {
            errors_explain_stop(&problem);
        } else if (now_ms >= proposal->deadline_ms) {
            runtime->proposals.outage = true;
            explain_outage(proposal->sent ? -ETIMEDOUT : -EROFS, &problem);
        } else {
            return proposal->deadline_ms;
        }
        call_fail(withdraw(proposal), &problem);
    }
    return NEVER;
}

uint64_t proposals_step(struct runtime *runtime)
{
    if (!runtime->proposals.count)
        return NEVER;

    uint64_t now_ms = runtime_now(runtime);
    uint64_t deadline = expire(runtime, now_ms);
    node_id controller = runtime->controller;
    if (controller != runtime->host.self && !runtime->peers[controller].linked[LANE_CONTROL])
        return deadline;

    for (uint32_t slot = 0; slot < COMMAND_SLOTS; slot++) {
        if (!runtime->proposals.slots[slot])
            take_slot(runtime, slot);
        struct proposal *proposal = runtime->proposals.slots[slot];
        if (!proposal)
            continue;
        if (now_ms >= proposal->resend_ms)
            send(proposal, now_ms);
        deadline = MIN(deadline, proposal->resend_ms);
    }
    return deadline;
}
