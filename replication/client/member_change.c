/* The calls by which an operator adds and removes nodes. */
#include <stdio.h>

#include "replication/client/state.h"
#include "replication/runtime/metadata_barrier.h"

struct member_change {
    struct client *client;
    struct call *call;
    struct command command;
    struct wait wait;
    struct call submission;
};

static struct member_change *member_change_of(const struct wait *wait)
{
    return CONTAINER_OF(wait, struct member_change, wait);
}

static struct member_change *member_change_new(struct client *client, const struct command *command,
                                               struct call *call)
{
    struct member_change *change = memory_zeroed(sizeof *change);
    change->client = client;
    change->call = call;
    change->command = *command;
    call->holder = change;
    call->interrupt = NULL;
    return change;
}

/* Frees a change and returns its call. */
static struct call *member_change_free(struct member_change *change)
{
    struct call *call = change->call;
    call->interrupt = NULL;
    free(change);
    return call;
}

const char *client_cluster_id(const struct client *client)
{
    return client->options.cluster_id;
}

/* Changes */

static void on_submitted(struct call *submission, int rc)
{
    struct member_change *change = CONTAINER_OF(submission, struct member_change, submission);
    if (rc == 0) {
        call_finish(member_change_free(change), 0);
        return;
    }

    struct problem problem = *submission->problem;
    const struct meta_partition *partition =
        metadata_partition(change->client->runtime->metadata, (uint32_t)submission->id);
    if (partition)
        snprintf(problem.cause, sizeof problem.cause, "%.400s (%s)", submission->problem->cause,
                 partition->name);
    if (rc == -EROFS || rc == -ETIMEDOUT)
        problem_remedy(&problem, "%.150s; if they are lost for good, use 'isrfs recover'",
                       submission->problem->remedy);
    call_fail(member_change_free(change), &problem);
}

static void interrupt_submission(struct call *call)
{
    call_interrupt(&((struct member_change *)call->holder)->submission);
}

static bool is_liveness_settled(const struct wait *wait)
{
    const struct runtime *runtime = member_change_of(wait)->client->runtime;
    return peers_up(runtime) == runtime->metadata->live;
}

static void submit(struct wait *wait, int rc)
{
    (void)rc; /* The controller decides either way. */
    struct member_change *change = member_change_of(wait);
    change->submission = (struct call){.done = on_submitted, .unique = change->call->unique};
    change->call->interrupt = interrupt_submission;
    client_submit(change->client, &change->command, &change->submission);
}

/* What is safe depends on who is live, so a node that has just died is given time to be fenced. */
void client_change_members(struct client *client, const struct command *command, struct call *call)
{
    struct member_change *change = member_change_new(client, command, call);
    change->wait = (struct wait){.deadline_ms = runtime_now(client->runtime) + OUTAGE_TIMEOUT_MS,
                                 .over = is_liveness_settled,
                                 .done = submit};
    wait_start(client->runtime, &change->wait);
}

/* Following a removal */

static bool is_own(const struct member_change *change)
{
    return change->command.node == change->client->runtime->host.self;
}

static bool is_removed(const struct wait *wait)
{
    const struct member_change *change = member_change_of(wait);
    if (is_own(change))
        return change->client->runtime->shut_out;
    return !nodeset_has(change->client->runtime->metadata->members, change->command.node);
}

static void on_watch_end(struct wait *wait, int rc)
{
    struct member_change *change = member_change_of(wait);
    struct client *client = change->client;
    if (!is_own(change) && rc == 0) {
        metadata_barrier_start(client->runtime, member_change_free(change));
        return;
    }

    /* A node that is stopping cannot be asked again, so this call waits to the end. */
    if (is_own(change) && rc == -ETIMEDOUT && client->runtime->phase != PHASE_RUNNING) {
        wait->deadline_ms = NEVER;
        wait_start(client->runtime, wait);
        return;
    }
    if (is_own(change)) {
        assert(client->removal_watch.count > 0);
        client->removal_watch.count--;
        client->removal_watch.ended_ms = runtime_now(client->runtime);
    }
    call_finish(member_change_free(change), rc == -ETIMEDOUT ? -EINPROGRESS : rc);
}

void client_await_removal(struct client *client, node_id id, struct call *call)
{
    struct member_change *change = member_change_new(client, &(struct command){.node = id}, call);
    change->wait = (struct wait){.deadline_ms = runtime_now(client->runtime) + OUTAGE_TIMEOUT_MS,
                                 .over = is_removed,
                                 .done = on_watch_end};
    wait_start(client->runtime, &change->wait);
    client->removal_watch.count += is_own(change);
    client->node_operations->review_members(client);
}
