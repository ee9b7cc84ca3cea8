/* The calls about names, settings and leadership: each submits a command, waits for a state of the
 * cluster, or does one and then the other. */
#include <stdio.h>

#include "replication/client/client_partition.h"
#include "replication/metadata/rights.h"
#include "replication/runtime/metadata_barrier.h"

struct task {
    struct client *client;
    struct call *call;
    uint32_t partition;
    char name[FILE_NAME_BYTES_MAX + 1]; /* For errors. */
    uint64_t index; /* The metadata index, or the poll, that client_await_names() waits for. */
    node_id leader; /* The one that client_elect() wants. */
    uint32_t settings_given;

    struct call proposal;
    struct wait wait;
};

static struct task *task_new(struct client *client, uint32_t partition, struct call *call)
{
    struct task *task = memory_zeroed(sizeof *task);
    task->client = client;
    task->call = call;
    task->partition = partition;
    return task;
}

/* Frees a task and returns its call. */
static struct call *task_free(struct task *task)
{
    struct call *call = task->call;
    call->interrupt = NULL;
    free(task);
    return call;
}

static void task_fail(struct task *task, const struct problem *problem)
{
    int code = problem->code;
    if (code != -ENOENT && code != -EEXIST && code != -ENOTEMPTY && code != -EINTR)
        errors_add(task->client->runtime, task->partition, task->name[0] ? task->name : NULL,
                   problem);
    call_fail(task_free(task), problem);
}

static struct task *task_of(const struct wait *wait)
{
    return CONTAINER_OF(wait, struct task, wait);
}

static void task_wait(struct task *task, uint64_t deadline_ms, bool (*over)(const struct wait *),
                      void (*done)(struct wait *, int))
{
    task->wait = (struct wait){.deadline_ms = deadline_ms, .over = over, .done = done};
    task->call->interrupt = NULL;
    wait_start(task->client->runtime, &task->wait);
}

static void interrupt_proposal(struct call *call)
{
    struct task *task = call->holder;
    call_interrupt(&task->proposal);
}

static void task_propose(struct task *task, const struct command *command,
                         void (*done)(struct call *, int))
{
    const struct runtime *runtime = task->client->runtime;
    struct problem problem;
    if (runtime->client && !rights_may_propose(command->type)) {
        refusal_explain(REFUSAL_DENIED, &problem);
        task_fail(task, &problem);
        return;
    }
    task->proposal = (struct call){.done = done, .unique = task->call->unique};
    task->call->holder = task;
    task->call->interrupt = interrupt_proposal;
    proposals_submit_bounded(task->client->runtime, command, &task->proposal);
}

/* Names */

static bool names_current(const struct client *client, uint64_t index)
{
    return peers_in_touch(client->runtime) && client->runtime->metadata->index >= index;
}

static int names_error(struct client *client)
{
    struct runtime *runtime = client->runtime;
    if (runtime->replicas_open && runtime->metadata->last_node_id >= runtime->host.self)
        return 0;
    struct problem problem;
    problem_set(&problem, -EIO, "this node's copy of the metadata %s, so it may lack names",
                runtime->replicas_open || runtime->client || runtime_precedes_self(runtime)
                    ? "has yet to arrive"
                    : "was damaged");
    problem_remedy(&problem, "bring back a majority of the voters, from which it is restored");
    errors_add(runtime, 0, NULL, &problem);
    return -EIO;
}

static bool names_arrived(const struct wait *wait)
{
    return names_current(task_of(wait)->client, task_of(wait)->index);
}

static void on_names_end(struct wait *wait, int rc)
{
    int error = rc == -ENOTCONN ? rc : names_error(task_of(wait)->client);
    call_finish(task_free(task_of(wait)), error);
}

static bool caught_up(const struct wait *wait)
{
    return !pause_catching_up(task_of(wait)->client->runtime);
}

static bool polled(const struct wait *wait)
{
    return task_of(wait)->client->runtime->polls.current_serial >= task_of(wait)->index;
}

/* No change waits for a client, so it asks its home. All that wait meanwhile share the next poll.
 * The time allows for a change of home. */
static void await_poll(struct client *client, struct call *call)
{
    struct runtime *runtime = client->runtime;
    uint64_t deadline_ms = runtime->in_touch_ms + (uint64_t)2 * OUTAGE_TIMEOUT_MS;
    if (peers_in_touch(runtime))
        deadline_ms = runtime_now(runtime) + (uint64_t)2 * OUTAGE_TIMEOUT_MS +
                      peers_disk_allowance_ms(runtime);
    if (runtime->phase != PHASE_RUNNING || runtime_now(runtime) >= deadline_ms) {
        call_finish(call, names_error(client));
        return;
    }
    struct task *task = task_new(client, 0, call);
    task->index = runtime->polls.wanted_serial = runtime->polls.serial + 1;
    task_wait(task, deadline_ms, polled, on_names_end);
}

void client_await_names(struct client *client, struct call *call)
{
    struct runtime *runtime = client->runtime;
    if (runtime->client) {
        await_poll(client, call);
        return;
    }
    if (runtime->phase == PHASE_RUNNING && pause_catching_up(runtime)) {
        task_wait(task_new(client, 0, call), NEVER, caught_up, on_names_end);
        return;
    }

    uint64_t outage_ms =
        runtime->behind_ms ? MIN(runtime->in_touch_ms, runtime->behind_ms) : runtime->in_touch_ms;
    if (peers_in_touch(runtime))
        outage_ms +=
            peers_disk_allowance_ms(runtime); /* The entries are on their way to the disk. */
    if (names_current(client, runtime->names_index) || runtime->phase != PHASE_RUNNING ||
        runtime_now(runtime) >= outage_ms + OUTAGE_TIMEOUT_MS) {
        call_finish(call, names_error(client));
        return;
    }
    struct task *task = task_new(client, 0, call);
    task->index = runtime->names_index;
    task_wait(task, outage_ms + OUTAGE_TIMEOUT_MS, names_arrived, on_names_end);
}

/* A user has changed these settings of a partition, or with 0 of the defaults. */
static void review_settings(struct client *client, uint32_t partition, uint32_t given)
{
    struct runtime *runtime = client->runtime;
    const struct meta_partition *meta = metadata_partition(runtime->metadata, partition);
    const struct partition_settings *settings =
        meta ? &meta->settings : &runtime->metadata->defaults;
    struct problem problem;
    if ((meta || !partition) && settings_review(settings, given, &problem) < 0)
        errors_add(runtime, partition, NULL, &problem);
}

static void on_command_end(struct call *proposal, int rc)
{
    struct task *task = CONTAINER_OF(proposal, struct task, proposal);
    struct client *client = task->client;
    task->call->id = proposal->id;
    if (rc == 0 && task->settings_given)
        review_settings(client, task->partition ? task->partition : (uint32_t)proposal->id,
                        task->settings_given);
    if (rc < 0)
        task_fail(task, proposal->problem);
    else
        metadata_barrier_start(client->runtime, task_free(task));
}

void client_submit(struct client *client, const struct command *command, struct call *call)
{
    assert(command_from_user(command->type));
    const struct meta_file *file = metadata_file(client->runtime->metadata, command->file);
    struct task *task = task_new(client, file ? file->partition->id : command->partition, call);
    snprintf(task->name, sizeof task->name, "%s", file ? file->name : command->name);
    task->settings_given = command->patch.given;
    task_propose(task, command, on_command_end);
}

/* Partitions */

static bool writable(const struct wait *wait)
{
    const struct client_partition *partition =
        client_partition_find(task_of(wait)->client, task_of(wait)->partition);
    return !partition || partition_writable(partition->protocol);
}

static void on_writable_end(struct wait *wait, int rc)
{
    struct task *task = task_of(wait);
    const struct client_partition *partition = client_partition_find(task->client, task->partition);
    if (partition && rc == -ETIMEDOUT) {
        struct problem problem;
        producer_explain_outage(&partition->producer, -EROFS, &problem);
        task_fail(task, &problem);
    } else {
        call_finish(task_free(task), partition ? rc : -ENOENT);
    }
}

void client_await_writable(struct client *client, uint32_t partition, struct call *call)
{
    task_wait(task_new(client, partition, call),
              runtime_now(client->runtime) + proposals_timeout_ms(client->runtime), writable,
              on_writable_end);
}

static bool transfer_ended(const struct wait *wait)
{
    const struct client_partition *partition =
        client_partition_find(task_of(wait)->client, task_of(wait)->partition);
    return !partition || partition->protocol->leadership.successor != task_of(wait)->leader;
}

static void on_transfer_end(struct wait *wait, int rc)
{
    struct task *task = task_of(wait);
    struct client *client = task->client;
    const struct client_partition *partition = client_partition_find(client, task->partition);
    if (!partition || rc == -ENOTCONN) {
        call_finish(task_free(task), partition ? rc : -ENOENT);
    } else if (partition->protocol->leadership.leader == task->leader) {
        metadata_barrier_start(client->runtime, task_free(task));
    } else {
        struct problem problem;
        problem_set(&problem, rc < 0 ? rc : -EAGAIN, "leadership has not moved to node %u: %s",
                    metadata_number(task->client->runtime->metadata, task->leader),
                    rc < 0 ? "the leader does not answer" : "the ISR changed meanwhile");
        problem_remedy(&problem, "see .state/isr and .cluster/nodes, and try again");
        task_fail(task, &problem);
    }
}

static void on_preferred(struct call *proposal, int rc)
{
    struct task *task = CONTAINER_OF(proposal, struct task, proposal);
    if (rc < 0) {
        task_fail(task, proposal->problem);
        return;
    }

    /* On a slow link the leader may wait that long for its successor. */
    const struct runtime *runtime = task->client->runtime;
    const struct meta_partition *meta = metadata_partition(runtime->metadata, task->partition);
    uint64_t timeout_ms = proposals_timeout_ms(runtime);
    if (meta)
        timeout_ms += meta->settings.value[SETTING_LAG_TIME_MAX_MS];
    task_wait(task, runtime_now(runtime) + timeout_ms, transfer_ended, on_transfer_end);
}

void client_elect(struct client *client, uint32_t partition_id, node_id leader, bool unclean,
                  uint32_t uid, struct call *call)
{
    struct client_partition *partition = client_partition_find(client, partition_id);
    if (!partition) {
        call_finish(call, -ENOENT);
        return;
    }

    struct problem problem;
    const struct leadership *leadership = &partition->protocol->leadership;
    if (client->runtime->client || (leader && leadership_slot(leadership, leader) < 0)) {
        refusal_explain(client->runtime->client ? REFUSAL_DENIED : REFUSAL_NOT_REPLICA, &problem);
        errors_refuse(partition->local, 0, &problem, call);
    } else if (!leadership->leader && !unclean) {
        producer_explain_outage(&partition->producer, -EROFS, &problem);
        errors_refuse(partition->local, 0, &problem, call);
    } else if (!leadership->leader && leader &&
               partition_setting(partition->protocol, SETTING_RETENTION_LOCK)) {
        problem_set(&problem, -EPERM,
                    "retention.lock is true, so only the best log may be elected");
        problem_remedy(&problem, "name no node");
        errors_refuse(partition->local, 0, &problem, call);
    } else if (!leadership->leader) {
        client->node_operations->force_election(partition->local, leader, uid, call);
    } else {
        /* With `unclean` and no node named, a partition that has a leader keeps it. */
        struct task *task = task_new(client, partition_id, call);
        task->leader = leader ? leader : unclean ? leadership->leader : leadership->replicas[0];
        call->id = task->leader;
        call->size = UINT64_MAX;
        struct command command = {
            .type = COMMAND_PREFER_LEADER, .partition = partition_id, .node = task->leader};
        task_propose(task, &command, on_preferred);
    }
}

static bool moved(const struct wait *wait)
{
    const struct client_partition *partition =
        client_partition_find(task_of(wait)->client, task_of(wait)->partition);
    return !partition || !partition->protocol->leadership.target.count;
}

static void on_move_end(struct wait *wait, int rc)
{
    struct runtime *runtime = task_of(wait)->client->runtime;
    struct call *call = task_free(task_of(wait));
    if (rc == 0)
        metadata_barrier_start(runtime, call);
    else
        call_finish(call, rc == -ETIMEDOUT ? 0 : rc);
}

void client_await_move(struct client *client, uint32_t partition, struct call *call)
{
    task_wait(task_new(client, partition, call), runtime_now(client->runtime) + OUTAGE_TIMEOUT_MS,
              moved, on_move_end);
}
