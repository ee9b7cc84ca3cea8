/* Commands on their way to the controller. Each takes one of the node's slots in the metadata and
 * is sent again until its outcome shows there, so it is applied once however often it arrives. */
#include <utlist.h>

#include "replication/node/internal.h"

/* Changes of controller and of links cause a resend at once; this covers what they miss. */
enum { RESEND_MS = 500, NO_SLOT = COMMAND_SLOTS };

struct proposal {
    struct proposal *prev, *next;
    struct node *node;
    struct call *call;
    struct command command; /* Its slot is NO_SLOT while it is queued. Its exceptions are owned. */
    uint64_t deadline_ms;
    uint64_t resend_ms;
    bool sent;
};

/* Frees a proposal and returns its call, still to be ended. */
static struct call *withdraw(struct proposal *proposal)
{
    struct proposals *proposals = &proposal->node->proposals;
    struct call *call = proposal->call;
    if (proposal->command.slot == NO_SLOT)
        DL_DELETE(proposals->queue, proposal);
    else
        proposals->slots[proposal->command.slot] = NULL;
    proposals->count--;
    proposal->node->again = true;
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

static void submit(struct node *node, const struct command *command, uint64_t deadline_ms,
                   struct call *call)
{
    struct proposal *proposal = memory_zeroed(sizeof *proposal);
    *proposal = (struct proposal){
        .node = node, .call = call, .command = *command, .deadline_ms = deadline_ms};
    struct command *copy = &proposal->command;
    copy->origin = node->host.self;
    copy->incarnation = node->host.incarnation;
    copy->slot = NO_SLOT;
    copy->exceptions.data = memory_copy(command->exceptions.data, command->exceptions.size);

    /* Nothing is accepted before the registration, and a failover should wait for nothing. */
    if (command->type == COMMAND_REGISTER || command->type == COMMAND_SET_NODE_STATE)
        DL_PREPEND(node->proposals.queue, proposal);
    else
        DL_APPEND(node->proposals.queue, proposal);
    node->proposals.count++;
    node->again = true;
    call->holder = proposal;
    call->interrupt = interrupt;
}

void proposals_submit(struct node *node, const struct command *command, struct call *call)
{
    submit(node, command, NEVER, call);
}

void proposals_submit_bounded(struct node *node, const struct command *command, struct call *call)
{
    struct problem problem;
    if (node->closing || node->phase != PHASE_RUNNING) {
        errors_explain_stop(&problem);
        call_fail(call, &problem);
    } else if (node->proposals.outage && !node->controller) {
        explain_outage(-EROFS, &problem);
        call_fail(call, &problem);
    } else {
        submit(node, command, node_now(node) + COMMAND_TIMEOUT_MS, call);
    }
}

bool proposals_crowded(const struct node *node)
{
    return node->proposals.count >= 8 * COMMAND_SLOTS;
}

const struct command *proposals_awaited(const struct node *node, const struct command *applied)
{
    const struct proposal *proposal = node->proposals.slots[applied->slot];
    bool same = proposal && applied->origin == node->host.self &&
                applied->serial == proposal->command.serial;
    return same ? &proposal->command : NULL;
}

void proposals_on_applied(struct node *node)
{
    struct proposals *proposals = &node->proposals;
    const struct meta_node *meta = node->metadata->nodes[node->host.self];
    proposals->outage = false;
    if (!proposals->count || !meta || meta->incarnation != node->host.incarnation)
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

void proposals_resend(struct node *node)
{
    for (size_t slot = 0; slot < COMMAND_SLOTS; slot++) {
        if (node->proposals.slots[slot])
            node->proposals.slots[slot]->resend_ms = 0;
    }
    node->again = true;
}

static void send(struct proposal *proposal, uint64_t now_ms)
{
    struct buffer bytes = {0};
    command_encode(&proposal->command, &bytes);
    struct message message = {.type = MESSAGE_PROPOSE, .payload = buffer_slice(&bytes)};
    links_send(proposal->node, proposal->node->controller, &message);
    buffer_free(&bytes);
    proposal->sent = true;
    proposal->resend_ms = now_ms + RESEND_MS;
}

static void take_slot(struct node *node, uint32_t slot)
{
    struct proposals *proposals = &node->proposals;
    struct proposal *proposal = proposals->queue;
    if (!proposal || !(node->host.registered || proposal->command.type == COMMAND_REGISTER))
        return;
    DL_DELETE(proposals->queue, proposal);
    proposal->command.slot = slot;
    proposal->command.serial = ++proposals->last_serial;
    proposals->slots[slot] = proposal;

    /* Only now, with a controller in reach, is a node that has just started sure to have heard
     * another clock. */
    struct cluster_time time = cluster_clock_read(&node->host.cluster_clock);
    proposal->command.time_ns = time.earliest_ns;
    proposal->command.margin_ms = time.latest_ns / NS_PER_MS - time.earliest_ns / NS_PER_MS;
}

/* The proposal whose deadline comes first. */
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
static uint64_t expire(struct node *node, uint64_t now_ms)
{
    struct proposal *proposal;
    while ((proposal = most_urgent(&node->proposals))) {
        struct problem problem;
        if (node->closing) {
            errors_explain_stop(&problem);
        } else if (now_ms >= proposal->deadline_ms) {
            node->proposals.outage = true;
            explain_outage(proposal->sent ? -ETIMEDOUT : -EROFS, &problem);
        } else {
            return proposal->deadline_ms;
        }
        call_fail(withdraw(proposal), &problem);
    }
    return NEVER;
}

uint64_t proposals_step(struct node *node)
{
    if (!node->proposals.count)
        return NEVER;

    uint64_t now_ms = node_now(node);
    uint64_t deadline = expire(node, now_ms);
    node_id controller = node->controller;
    if (controller != node->host.self && !node->peers[controller].linked[LANE_CONTROL])
        return deadline;

    for (uint32_t slot = 0; slot < COMMAND_SLOTS; slot++) {
        if (!node->proposals.slots[slot])
            take_slot(node, slot);
        struct proposal *proposal = node->proposals.slots[slot];
        if (!proposal)
            continue;
        if (now_ms >= proposal->resend_ms)
            send(proposal, now_ms);
        deadline = MIN(deadline, proposal->resend_ms);
    }
    return deadline;
}
