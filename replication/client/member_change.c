/* The calls by which an operator adds and removes nodes. */
#include <stdio.h>

#include "replication/node/internal.h"

struct errand {
    struct node *node;
    struct call *call;
    struct command command;
    struct wait wait;
    struct call submission;
};

static struct errand *errand_of(const struct wait *wait)
{
    return CONTAINER_OF(wait, struct errand, wait);
}

static struct errand *errand_new(struct node *node, const struct command *command,
                                 struct call *call)
{
    struct errand *errand = memory_zeroed(sizeof *errand);
    errand->node = node;
    errand->call = call;
    errand->command = *command;
    call->holder = errand;
    call->interrupt = NULL;
    return errand;
}

/* Frees an errand and returns its call. */
static struct call *errand_free(struct errand *errand)
{
    struct call *call = errand->call;
    call->interrupt = NULL;
    free(errand);
    return call;
}

const char *node_cluster_id(const struct node *node)
{
    return node->storage.identity.cluster;
}

/* Changes */

static void on_submitted(struct call *submission, int rc)
{
    struct errand *errand = CONTAINER_OF(submission, struct errand, submission);
    if (rc == 0) {
        call_finish(errand_free(errand), 0);
        return;
    }

    struct problem problem = *submission->problem;
    const struct meta_partition *held =
        metadata_partition(errand->node->metadata, (uint32_t)submission->id);
    if (held)
        snprintf(problem.cause, sizeof problem.cause, "%.400s (%s)", submission->problem->cause,
                 held->name);
    if (rc == -EROFS || rc == -ETIMEDOUT)
        problem_remedy(&problem, "%.150s; if they are lost for good, use 'isrfs recover'",
                       submission->problem->remedy);
    call_fail(errand_free(errand), &problem);
}

static void interrupt_submission(struct call *call)
{
    node_interrupt(&((struct errand *)call->holder)->submission);
}

static bool is_liveness_settled(const struct wait *wait)
{
    const struct node *node = errand_of(wait)->node;
    return node_up(node) == node->metadata->live;
}

static void submit(struct wait *wait, int rc)
{
    (void)rc; /* The controller decides either way. */
    struct errand *errand = errand_of(wait);
    errand->submission = (struct call){.done = on_submitted};
    errand->call->interrupt = interrupt_submission;
    node_submit(errand->node, &errand->command, &errand->submission);
}

/* What is safe depends on who is live, so a node that has just died is given time to be fenced. */
void node_change_members(struct node *node, const struct command *command, struct call *call)
{
    assert(command->type == COMMAND_ADD_NODE || command->type == COMMAND_REMOVE_NODE);
    struct errand *errand = errand_new(node, command, call);
    errand->wait = (struct wait){
        .deadline_ms = node_now(node) + PATIENCE_MS, .over = is_liveness_settled, .done = submit};
    wait_start(node, &errand->wait);
}

/* Following a removal */

static bool is_own(const struct errand *errand)
{
    return errand->command.node == errand->node->host.self;
}

static bool is_removed(const struct wait *wait)
{
    const struct errand *errand = errand_of(wait);
    if (is_own(errand))
        return errand->node->members.removed;
    return !nodeset_has(errand->node->metadata->members, errand->command.node);
}

static void on_watch_end(struct wait *wait, int rc)
{
    struct errand *errand = errand_of(wait);
    struct node *node = errand->node;
    if (!is_own(errand) && rc == 0) {
        admin_await_spread(node, errand_free(errand));
        return;
    }

    /* A node that is stopping will not be there to ask again. */
    if (is_own(errand) && rc == -ETIMEDOUT && node->phase != PHASE_RUNNING) {
        wait->deadline_ms = NEVER;
        wait_start(node, wait);
        return;
    }
    if (is_own(errand)) {
        node->members.watchers--;
        node->members.watched_ms = node_now(node);
    }
    call_finish(errand_free(errand), rc == -ETIMEDOUT ? -EINPROGRESS : rc);
}

void node_await_removal(struct node *node, node_id id, struct call *call)
{
    struct errand *errand = errand_new(node, &(struct command){.node = id}, call);
    errand->wait = (struct wait){
        .deadline_ms = node_now(node) + PATIENCE_MS, .over = is_removed, .done = on_watch_end};
    wait_start(node, &errand->wait);
    node->members.watchers += is_own(errand);
    members_review_soon(node);
}
