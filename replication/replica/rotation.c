/* Rotates the files that the leader's rotation barrier has shut. It waits until all of them are
 * committed, proposes for each a command that renames it and makes its successor, and opens the
 * barrier once every node has applied those.
 *
 * A command is refused if the partition epoch has changed. So it takes effect under this leader,
 * while the barrier is shut, or never. Every later leader knows of it before its first append. */
#include "replication/replica/rotation.h"

#include "replication/log/state.h"
#include "replication/partition/leader.h"
#include "replication/replica/replica.h"
#include "replication/runtime/metadata_barrier.h"

/* Says why no rotation could succeed now, or returns 0. */
static int find_obstacle(const struct replica *replica, struct problem *problem)
{
    const struct partition *partition = replica->partition;
    if (HASH_CNT(by_id, replica->runtime->metadata->files) >= FILES_MAX)
        return refusal_explain(REFUSAL_FILE_LIMIT, problem);
    if (replica->runtime->metadata->next_file_id > FILE_ID_MAX)
        return refusal_explain(REFUSAL_ID_LIMIT, problem);
    if (nodeset_count(partition->leadership.isr) < partition->min_isr)
        return partition_explain_outage(partition, false, -EROFS, problem);
    if (peers_in_touch(replica->runtime))
        return 0;
    problem_set(problem, -EROFS, "no controller answers");
    return problem_remedy(problem, "bring back a majority of the voters in .cluster/nodes");
}

/* Whether whoever leads next has exactly these bytes of the files. */
static bool are_final(struct leader *leader)
{
    if (!progress_isr_has_fetched(&leader->progress))
        return false;
    const struct log_state *state = log_state(leader->partition->log);
    return state->appendable && !leader->broken && state->hw >= leader->barrier.end_offset;
}

/* The leader that proposed the rotation under way, or NULL if its epoch is over. */
static struct leader *proposer(const struct replica *replica)
{
    struct leader *leader = replica->partition->leader;
    return leader && leader->epoch == replica->rotation.epoch ? leader : NULL;
}

static void on_end(struct call *call, int rc)
{
    (void)rc;
    struct replica *replica = CONTAINER_OF(call, struct replica, rotation.group.call);
    struct leader *leader = proposer(replica);
    if (leader)
        rotation_barrier_open(leader);
    replica->rotation = (struct rotation_state){0};
    local_partition_wake(replica->local);
    local_partition_release(replica->local);
}

/* The barrier stays shut until every node knows of the rotation. One that still took the old file
 * for the live one would miss the next commit. */
static void on_applied(struct call *call, int rc)
{
    (void)rc;
    struct replica *replica = CONTAINER_OF(call, struct replica, rotation.group.call);
    struct leader *leader = proposer(replica);
    if (leader) {
        leader->barrier.proposed_ms = 0;
        leader->barrier.moved_ms = runtime_now(replica->runtime);
    }
    metadata_barrier_start(replica->runtime, call_begin(call, on_end));
}

static void propose(struct replica *replica, struct leader *leader)
{
    assert(leader->barrier.files && !replica->rotation.group.call.pending);
    leader->barrier.proposed_ms = leader->barrier.moved_ms = runtime_now(replica->runtime);
    replica->rotation = (struct rotation_state){.epoch = leader->epoch};
    local_partition_hold(replica->local);
    call_begin(&replica->rotation.group.call, on_applied);
    for (const struct shut_file *each = leader->barrier.files; each; each = each->hh.next) {
        struct log_file_end end = log_file_end(replica->partition->log, each->id);
        struct command command = {
            .type = COMMAND_ROTATE_FILE,
            .partition = replica->partition->id,
            .partition_epoch = replica->partition->leadership.partition_epoch,
            .file = each->id,
            .size = end.size,
            .offset = end.offset,
        };
        proposal_group_add(replica->runtime, &replica->rotation.group, &command);
    }
}

/* A command that has been sent may yet take effect, so the barrier cannot open without an
 * answer. */
static uint64_t await_answer(struct replica *replica, const struct rotation_barrier *barrier)
{
    uint64_t due_ms = barrier->proposed_ms + COMMAND_TIMEOUT_MS;
    if (!barrier->proposed_ms || replica->rotation.reported)
        return NEVER;
    if (runtime_now(replica->runtime) < due_ms)
        return due_ms;

    struct problem problem;
    problem_set(&problem, -EROFS, "the file takes no appends until a controller ends its rotation");
    problem_remedy(&problem, "bring back a majority of the voters in .cluster/nodes");
    errors_report(replica->local, barrier->files->id, &problem);
    replica->rotation.reported = true;
    return NEVER;
}

/* Writers wait through a short outage. In a long one the rotation is put off, since appends matter
 * more than the file's size. */
static uint64_t wait_or_suspend(struct replica *replica, struct leader *leader,
                                const struct problem *obstacle)
{
    uint64_t due_ms = leader->barrier.shut_ms + OUTAGE_TIMEOUT_MS;
    if (runtime_now(replica->runtime) < due_ms)
        return runtime_now(replica->runtime) + BACKOFF_MS_MAX;

    struct problem problem;
    problem_set(&problem, obstacle->code, "rotation is put off: %s", obstacle->cause);
    problem_remedy(&problem, "%s", obstacle->remedy);
    errors_report(replica->local, leader->barrier.files->id, &problem);
    leader->barrier.suspended = true;
    rotation_barrier_open(leader);
    return NEVER;
}

static bool any_exists(const struct replica *replica, const struct rotation_barrier *barrier)
{
    const struct shut_file *each = barrier->files;
    while (each && !metadata_file(replica->runtime->metadata, each->id))
        each = each->hh.next;
    return each;
}

static uint64_t rotate_when_final(struct replica *replica, struct leader *leader)
{
    struct problem obstacle;
    if (!any_exists(replica, &leader->barrier) || !rotation_barrier_enabled(&leader->barrier))
        rotation_barrier_open(leader);
    else if (find_obstacle(replica, &obstacle) < 0)
        return wait_or_suspend(replica, leader, &obstacle);
    else if (are_final(leader))
        propose(replica, leader);

    /* Nothing wakes a partition when the controller falls silent. */
    return runtime_now(replica->runtime) + OUTAGE_TIMEOUT_MS;
}

static uint64_t shut_due_files(struct replica *replica, struct leader *leader)
{
    struct problem obstacle;
    if (leader->barrier.suspended && find_obstacle(replica, &obstacle) < 0)
        return leader->barrier.due.size ? runtime_now(replica->runtime) + OUTAGE_TIMEOUT_MS : NEVER;
    leader->barrier.suspended = false;
    if (!leader->barrier.due.size)
        return NEVER;
    if (proposals_backlogged(replica->runtime))
        return runtime_now(replica->runtime) + BACKOFF_MS_MAX;

    rotation_barrier_shut_due(leader);
    return leader->barrier.files ? rotate_when_final(replica, leader) : NEVER;
}

uint64_t rotation_step(struct replica *replica)
{
    struct leader *leader = replica->partition->leader;
    if (!leader)
        return NEVER;
    if (replica->rotation.group.call.pending)
        return await_answer(replica, &leader->barrier);
    return leader->barrier.files ? rotate_when_final(replica, leader)
                                 : shut_due_files(replica, leader);
}
