/* The calls about names, settings and leadership: each submits a command, waits for a state of the
 * cluster, or does one and then the other. */
#include <stdio.h>

#include "replication/node/internal.h"

struct task {
    struct node *node;
    struct call *call;
    uint32_t partition;
    char name[FILE_NAME_BYTES_MAX + 1]; /* For errors. */
    uint64_t index;
    node_id leader;
    uint32_t settings_given;

    struct call proposal;
    struct wait wait;
};

static struct task *task_new(struct node *node, uint32_t partition, struct call *call)
{
    struct task *task = memory_zeroed(sizeof *task);
    task->node = node;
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
        node_report(task->node, task->partition, task->name[0] ? task->name : NULL, problem);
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
    wait_start(task->node, &task->wait);
}

static void interrupt_proposal(struct call *call)
{
    struct task *task = call->holder;
    node_interrupt(&task->proposal);
}

static void task_propose(struct task *task, const struct command *command,
                         void (*done)(struct call *, int))
{
    task->proposal = (struct call){.done = done};
    task->call->holder = task;
    task->call->interrupt = interrupt_proposal;
    proposals_submit_bounded(task->node, command, &task->proposal);
}

/* Names */

static bool names_current(const struct node *node, uint64_t index)
{
    return peers_in_touch(node) && node->metadata->index >= index;
}

static int names_error(struct node *node)
{
    if (node->attached && node->metadata->last_node_id >= node->host.self)
        return 0;
    struct problem problem;
    problem_set(&problem, -EIO, "this node's copy of the metadata %s, so it may lack names",
                node->attached ? "has yet to arrive" : "was damaged");
    problem_remedy(&problem, "bring back a majority of the voters, from which it is restored");
    node_report(node, 0, NULL, &problem);
    return -EIO;
}

static bool names_arrived(const struct wait *wait)
{
    return names_current(task_of(wait)->node, task_of(wait)->index);
}

static void on_names_end(struct wait *wait, int rc)
{
    int error = rc == -ENOTCONN ? rc : names_error(task_of(wait)->node);
    call_finish(task_free(task_of(wait)), error);
}

static bool caught_up(const struct wait *wait)
{
    return !pause_catching_up(task_of(wait)->node);
}

void node_await_names(struct node *node, struct call *call)
{
    if (node->phase == PHASE_RUNNING && pause_catching_up(node)) {
        task_wait(task_new(node, 0, call), NEVER, caught_up, on_names_end);
        return;
    }

    uint64_t outage_ms = node->behind_ms ? MIN(node->touch_ms, node->behind_ms) : node->touch_ms;
    if (names_current(node, node->highest_index) || node->phase != PHASE_RUNNING ||
        node_now(node) >= outage_ms + OUTAGE_TIMEOUT_MS) {
        call_finish(call, names_error(node));
        return;
    }
    struct task *task = task_new(node, 0, call);
    task->index = node->highest_index;
    task_wait(task, outage_ms + OUTAGE_TIMEOUT_MS, names_arrived, on_names_end);
}

static bool spread(const struct wait *wait)
{
    const struct node *node = task_of(wait)->node;
    NODESET_FOREACH(id, node->metadata->live & ~nodeset_of(node->host.self)) {
        const struct peer *peer = &node->peers[id];
        if (peer->applied < task_of(wait)->index && !peer->refused &&
            node_now(node) < peer->heard_ms + OUTAGE_TIMEOUT_MS)
            return false;
    }
    return true;
}

static void on_spread(struct wait *wait, int rc)
{
    (void)rc; /* The change is made, whoever has heard of it. */
    call_finish(task_free(task_of(wait)), 0);
}

void metadata_barrier_start(struct node *node, struct call *call)
{
    struct task *task = task_new(node, 0, call);
    task->index = node->metadata->index;
    task_wait(task, node_now(node) + OUTAGE_TIMEOUT_MS, spread, on_spread);
}

static void on_command_end(struct call *proposal, int rc)
{
    struct task *task = CONTAINER_OF(proposal, struct task, proposal);
    struct node *node = task->node;
    task->call->id = proposal->id;
    if (rc == 0 && task->settings_given)
        retention_review(node, task->partition ? task->partition : (uint32_t)proposal->id,
                         task->settings_given);
    if (rc < 0)
        task_fail(task, proposal->problem);
    else
        metadata_barrier_start(node, task_free(task));
}

void node_submit(struct node *node, const struct command *command, struct call *call)
{
    assert(command_from_user(command->type));
    const struct meta_file *file = metadata_file(node->metadata, command->file);
    struct task *task = task_new(node, file ? file->partition->id : command->partition, call);
    snprintf(task->name, sizeof task->name, "%s", file ? file->name : command->name);
    task->settings_given = command->patch.given;
    task_propose(task, command, on_command_end);
}

/* Partitions */

static bool writable(const struct wait *wait)
{
    const struct local *local = local_find(task_of(wait)->node, task_of(wait)->partition);
    return !local || partition_writable(&local->partition);
}

static void on_writable_end(struct wait *wait, int rc)
{
    struct task *task = task_of(wait);
    const struct local *local = local_find(task->node, task->partition);
    if (local && rc == -ETIMEDOUT) {
        struct problem problem;
        producer_explain_outage(&local->producer, -EROFS, &problem);
        task_fail(task, &problem);
    } else {
        call_finish(task_free(task), local ? rc : -ENOENT);
    }
}

void node_await_writable(struct node *node, uint32_t partition, struct call *call)
{
    task_wait(task_new(node, partition, call), node_now(node) + COMMAND_TIMEOUT_MS, writable,
              on_writable_end);
}

static bool handed_over(const struct wait *wait)
{
    const struct local *local = local_find(task_of(wait)->node, task_of(wait)->partition);
    return !local || local->partition.leadership.successor != task_of(wait)->leader;
}

static void on_handover_end(struct wait *wait, int rc)
{
    struct task *task = task_of(wait);
    struct node *node = task->node;
    const struct local *local = local_find(node, task->partition);
    if (!local || rc == -ENOTCONN) {
        call_finish(task_free(task), local ? rc : -ENOENT);
    } else if (local->partition.leadership.leader == task->leader) {
        metadata_barrier_start(node, task_free(task));
    } else {
        struct problem problem;
        problem_set(&problem, rc < 0 ? rc : -EAGAIN, "leadership has not moved to node %u: %s",
                    task->leader,
                    rc < 0 ? "the leader does not answer" : "the ISR changed meanwhile");
        problem_remedy(&problem, "see .state/isr and .cluster/nodes, and try again");
        task_fail(task, &problem);
    }
}

static void on_preferred(struct call *proposal, int rc)
{
    struct task *task = CONTAINER_OF(proposal, struct task, proposal);
    if (rc < 0)
        task_fail(task, proposal->problem);
    else
        task_wait(task, node_now(task->node) + COMMAND_TIMEOUT_MS, handed_over, on_handover_end);
}

void node_elect(struct node *node, uint32_t partition, node_id leader, bool unclean,
                struct call *call)
{
    struct local *local = local_find(node, partition);
    if (!local) {
        call_finish(call, -ENOENT);
        return;
    }

    struct problem problem;
    const struct leadership *leadership = &local->partition.leadership;
    if (leader && leadership_slot(leadership, leader) < 0) {
        refusal_explain(REFUSAL_NOT_REPLICA, &problem);
        errors_refuse(local, 0, &problem, call);
    } else if (!leadership->leader && !unclean) {
        producer_explain_outage(&local->producer, -EROFS, &problem);
        errors_refuse(local, 0, &problem, call);
    } else if (!leadership->leader) {
        unclean_recovery_force(local, leader, call);
    } else {
        /* Asked only to revive it, a partition that has a leader keeps the one it has. */
        struct task *task = task_new(node, partition, call);
        task->leader = leader ? leader : unclean ? leadership->leader : leadership->replicas[0];
        call->id = task->leader;
        call->size = UINT64_MAX;
        struct command command = {
            .type = COMMAND_PREFER_LEADER, .partition = partition, .node = task->leader};
        task_propose(task, &command, on_preferred);
    }
}

static bool moved(const struct wait *wait)
{
    const struct local *local = local_find(task_of(wait)->node, task_of(wait)->partition);
    return !local || !local->partition.leadership.target.count;
}

static void on_move_end(struct wait *wait, int rc)
{
    struct node *node = task_of(wait)->node;
    struct call *call = task_free(task_of(wait));
    if (rc == 0)
        metadata_barrier_start(node, call);
    else
        call_finish(call, rc == -ETIMEDOUT ? 0 : rc);
}

void node_await_move(struct node *node, uint32_t partition, struct call *call)
{
    task_wait(task_new(node, partition, call), node_now(node) + OUTAGE_TIMEOUT_MS, moved,
              on_move_end);
}
