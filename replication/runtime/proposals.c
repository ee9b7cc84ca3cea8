#include "replication/runtime/proposals.h"

#include <utlist.h>

#include "replication/metadata/client_table.h"
#include "replication/runtime/runtime.h"

/* Changes of controller and of links cause a resend at once; this covers what they miss. */
enum { RESEND_MS = 500, NO_SLOT = COMMAND_SLOTS };

struct proposal {
    struct proposal *prev, *next; /* In `queue` or `sent`. */
    struct proposal *bounded_prev, *bounded_next;
    struct runtime *runtime;
    struct call *call;
    struct command command; /* Its slot is NO_SLOT while it is queued. Its exceptions are owned. */
    struct saved_command *saved; /* Or NULL. */
    uint64_t submitted_ms;
    uint64_t sent_ms; /* When last; 0 if it is to go again at once. */
};

static bool has_slot(const struct proposal *proposal)
{
    return proposal->command.slot != NO_SLOT;
}

/* By this node or the last. If so, it may be applied even if the call fails. */
static bool was_sent(const struct proposal *proposal)
{
    return has_slot(proposal) || (proposal->saved && proposal->saved->fate != FATE_UNSENT);
}

/* Frees a proposal and returns its call, still to be ended. */
static struct call *withdraw(struct proposal *proposal)
{
    struct proposals *proposals = &proposal->runtime->proposals;
    struct call *call = proposal->call;
    assert(proposals->count > 0);
    if (has_slot(proposal)) {
        assert(proposals->slots[proposal->command.slot] == proposal);
        proposals->slots[proposal->command.slot] = NULL;
        proposals->taken_below = MIN(proposals->taken_below, proposal->command.slot);
        DL_DELETE(proposals->sent, proposal);
    } else {
        DL_DELETE(proposals->queue, proposal);
    }
    if (proposal->bounded_prev)
        DL_DELETE2(proposals->bounded, proposal, bounded_prev, bounded_next);
    proposals->count--;
    proposal->runtime->again = true;
    saved_command_release(proposal->saved);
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
    if (was_sent(proposal))
        explain_outage(-ETIMEDOUT, &problem);
    else
        problem_set(&problem, -EINTR, "the caller was interrupted");
    call_fail(withdraw(proposal), &problem);
}

static void end_with(struct proposal *proposal, struct outcome outcome)
{
    saved_command_applied(proposal->saved, outcome);
    struct problem problem;
    struct call *call = withdraw(proposal);
    call->id = outcome.id;
    if (refusal_explain(outcome.refusal, &problem) < 0)
        call_fail(call, &problem);
    else
        call_finish(call, 0);
}

/* Ends a queued proposal if the last node has had it applied, or has given it up. */
static void end_if_settled(struct proposal *proposal)
{
    const struct saved_command *saved = proposal->saved;
    if (saved && saved->fate == FATE_APPLIED)
        end_with(proposal, saved->outcome);
    else if (saved && saved->fate == FATE_UNKNOWN)
        interrupt(proposal->call);
}

static struct proposal *submit(struct runtime *runtime, const struct command *command,
                               struct call *call)
{
    struct proposal *proposal = memory_zeroed(sizeof *proposal);
    *proposal = (struct proposal){.runtime = runtime,
                                  .call = call,
                                  .command = *command,
                                  .submitted_ms = runtime_now(runtime)};
    struct command *copy = &proposal->command;
    proposal->saved = saved_commands_hold(&runtime->proposals.saved, call->unique, command);
    copy->origin = runtime->host.self;
    copy->origin_lap = runtime->options.lap;
    copy->client = runtime->client;
    if (runtime->client)
        copy->mount_id = runtime->polls.mount_id;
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
    return proposal;
}

void proposals_submit(struct runtime *runtime, const struct command *command, struct call *call)
{
    end_if_settled(submit(runtime, command, call));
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
        struct proposal *proposal = submit(runtime, command, call);
        DL_APPEND2(runtime->proposals.bounded, proposal, bounded_prev, bounded_next);
        end_if_settled(proposal);
    }
}

/* It may have to wait for an election, and then for its own commit. */
uint64_t proposals_timeout_ms(const struct runtime *runtime)
{
    return COMMAND_TIMEOUT_MS + 2 * (uint64_t)peers_disk_allowance_ms(runtime);
}

bool proposals_backlogged(const struct runtime *runtime)
{
    return runtime->proposals.count >= COMMAND_SLOTS;
}

bool proposals_kernel_notifies(const struct runtime *runtime, const struct command *applied)
{
    if (applied->origin != runtime->host.self)
        return false;
    if (applied->incarnation != runtime->host.incarnation)
        return saved_commands_kernel_notifies(&runtime->proposals.saved, applied);
    const struct proposal *proposal = runtime->proposals.slots[applied->slot];
    return proposal && applied->serial == proposal->command.serial &&
           proposal->command.kernel_notifies;
}

/* The slots of a resumed mount are as its last node left them, so serials go on from there. */
static void end_registration(struct proposal *registration, const struct meta_node *own)
{
    struct proposals *proposals = &registration->runtime->proposals;
    for (uint32_t slot = 0; slot < own->outcome_count; slot++)
        proposals->last_serial = MAX(proposals->last_serial, own->outcomes[slot].serial);
    saved_commands_settle(&proposals->saved, own);
    end_with(registration, (struct outcome){0});

    /* A call that ends may withdraw any other, so the search begins again each time. */
    for (struct proposal *each = proposals->queue; each;) {
        if (was_sent(each)) {
            end_if_settled(each);
            each = proposals->queue;
        } else {
            each = each->next;
        }
    }
}

static void end_if_applied(struct runtime *runtime, uint32_t slot)
{
    struct proposal *proposal = runtime->proposals.slots[slot];
    const struct meta_node *own = runtime->metadata->nodes[runtime->host.self];
    if (!proposal || !own || own->incarnation != runtime->host.incarnation)
        return;
    if (proposal->command.type != COMMAND_REGISTER) {
        if (own->outcomes[slot].serial == proposal->command.serial)
            end_with(proposal, own->outcomes[slot]);
    } else if (own->mount_id == proposal->command.mount_id) {
        end_registration(proposal, own);
    }
}

void proposals_on_applied(struct runtime *runtime, const struct command *applied)
{
    runtime->proposals.outage = false;
    if (applied) {
        end_if_applied(runtime, applied->slot);
        return;
    }
    for (uint32_t slot = 0; slot < COMMAND_SLOTS; slot++)
        end_if_applied(runtime, slot);
}

void proposals_abandon(struct runtime *runtime)
{
    for (uint32_t slot = 0; slot < COMMAND_SLOTS; slot++) {
        if (runtime->proposals.slots[slot])
            interrupt(runtime->proposals.slots[slot]->call);
    }
}

void proposals_resend(struct runtime *runtime)
{
    for (struct proposal *proposal = runtime->proposals.sent; proposal; proposal = proposal->next)
        proposal->sent_ms = 0;
    runtime->again = true;
}

/* Where commands go; 0 while there is nowhere. */
static node_id recipient_of(const struct runtime *runtime)
{
    return runtime->client && runtime->controller ? runtime->polls.home : runtime->controller;
}

/* The proposal must be in neither `queue` nor `sent`. */
static void send(struct proposal *proposal, uint64_t now_ms)
{
    /* A successor must find the command, and whatever led to it, such as the release of a lock. */
    ledger_commit(proposal->runtime->proposals.saved.ledger);

    struct buffer bytes = {0};
    command_encode(&proposal->command, &bytes);
    struct message message = {.type = MESSAGE_PROPOSE, .payload = buffer_slice(&bytes)};
    outbox_send(proposal->runtime, recipient_of(proposal->runtime), &message);
    buffer_free(&bytes);
    proposal->sent_ms = MAX(now_ms, 1);
    DL_APPEND(proposal->runtime->proposals.sent, proposal);
}

/* Moves the first of the queue to the lowest free slot, and returns it; or NULL. */
static struct proposal *take_slot(struct runtime *runtime)
{
    struct proposals *proposals = &runtime->proposals;
    struct proposal *proposal = proposals->queue;
    if (!proposal || !(runtime->host.registered || proposal->command.type == COMMAND_REGISTER))
        return NULL;
    uint32_t slot_count = runtime->client ? SESSION_SLOTS : COMMAND_SLOTS;
    while (proposals->taken_below < slot_count && proposals->slots[proposals->taken_below])
        proposals->taken_below++;
    if (proposals->taken_below == slot_count)
        return NULL;

    DL_DELETE(proposals->queue, proposal);
    proposal->command.slot = proposals->taken_below;
    if (runtime->client)
        proposal->command.session_token = runtime->metadata->nodes[0]->fencing_token;
    proposal->command.serial = ++proposals->last_serial;
    proposals->slots[proposal->command.slot] = proposal;
    saved_command_sent(proposal->saved, &proposal->command);

    /* The command is dated here, and not when it is submitted. Only with a controller in reach is a
     * node that has just started sure to have heard another node's clock. */
    struct cluster_time time = cluster_clock_read(&runtime->host.cluster_clock);
    proposal->command.time_ns = time.earliest_ns;
    proposal->command.margin_ms = time.latest_ns / NS_PER_MS - time.earliest_ns / NS_PER_MS;
    return proposal;
}

/* runtime_end_calls() steps until none is left. */
static void end_first(struct proposals *proposals)
{
    struct problem problem;
    errors_explain_stop(&problem);
    if (proposals->count)
        call_fail(withdraw(proposals->sent ? proposals->sent : proposals->queue), &problem);
}

/* Ends the oldest if its time is up, which brings on another step. Returns the next deadline. */
static uint64_t expire(struct runtime *runtime, uint64_t now_ms)
{
    struct proposal *proposal = runtime->proposals.bounded;
    uint64_t deadline_ms =
        proposal ? proposal->submitted_ms + proposals_timeout_ms(runtime) : NEVER;
    if (!proposal || now_ms < deadline_ms)
        return deadline_ms;
    struct problem problem;
    runtime->proposals.outage = true;
    explain_outage(was_sent(proposal) ? -ETIMEDOUT : -EROFS, &problem);
    call_fail(withdraw(proposal), &problem);
    return NEVER;
}

/* Returns when the next is to be sent again. */
static uint64_t send_due(struct runtime *runtime, uint64_t now_ms)
{
    struct proposals *proposals = &runtime->proposals;
    uint64_t wait_ms = RESEND_MS + peers_disk_allowance_ms(runtime);
    struct proposal *proposal;
    while ((proposal = proposals->sent) &&
           (!proposal->sent_ms || now_ms >= proposal->sent_ms + wait_ms)) {
        DL_DELETE(proposals->sent, proposal);
        send(proposal, now_ms);
    }
    while ((proposal = take_slot(runtime)))
        send(proposal, now_ms);
    return proposals->sent ? proposals->sent->sent_ms + wait_ms : NEVER;
}

uint64_t proposals_step(struct runtime *runtime)
{
    if (runtime->closing)
        end_first(&runtime->proposals);
    if (runtime->closing || !runtime->proposals.count)
        return NEVER;

    uint64_t now_ms = runtime_now(runtime);
    uint64_t deadline = expire(runtime, now_ms);
    node_id recipient = recipient_of(runtime);
    if (!recipient ||
        (recipient != runtime->host.self && !runtime->peers[recipient].linked[LANE_CONTROL]))
        return deadline;
    return earlier_deadline(deadline, send_due(runtime, now_ms));
}
