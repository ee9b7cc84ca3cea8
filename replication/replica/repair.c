/* Each damaged block or journal entry of committed data gets a task. The task works in rounds: in
 * each, it asks the linked replicas for a copy, one after another.
 *
 * The replica is suspect, and stays out of the protocol while a peer may yet have the bytes. If
 * none has, it rejoins as it is, since the rest of its log is good. It goes on asking with a
 * back-off, and at once when a replica returns. */
#include "replication/replica/repair.h"

#include <utlist.h>

#include "replication/log/state.h"
#include "replication/replica/replica.h"
#include "replication/replica/scrub_file.h"

enum {
    REPAIR_TASKS_MAX = 16,
    ROUNDS_BEFORE_REJOINING = 5,
    RETRY_MS_MIN = 100,
    RETRY_MS_MAX = 10000,
    COPY_TIMEOUT_MS = 5000,
};

struct repair_task {
    struct repair_task *prev, *next;
    struct replica *replica;
    struct damage damage;
    uint32_t rounds; /* Times that every linked replica has been asked in vain. */
    bool exhausted; /* No good copy was found, so the replica has rejoined without one. */
    bool readers_wait; /* Readers wait for this round: it is the first, or a read began it. */
    nodeset linked, in_sync; /* The replicas that have stayed so since this round began. */
    nodeset untried; /* In this round. */
    nodeset lacking; /* Those that answered in this round without a good copy. */
    uint64_t round_ended_ms;
    uint64_t retry_ms;
    bool asking; /* `rpc` is under way. */
    struct rpc rpc;
};

static void drop(struct repair_task *task)
{
    if (task->asking)
        rpc_cancel(&task->rpc);
    DL_DELETE(task->replica->repair_tasks, task);
    assert(task->replica->manager->repair_task_count > 0);
    task->replica->manager->repair_task_count--;
    local_partition_wake(task->replica->local);
    free(task);
}

void repair_cancel_all(struct replica *replica)
{
    struct repair_task *task;
    struct repair_task *next;
    DL_FOREACH_SAFE(replica->repair_tasks, task, next)
        drop(task);
}

static bool same_damage(const struct damage *left, const struct damage *right)
{
    if (left->kind != right->kind)
        return false;
    if (left->kind == DAMAGE_ENTRY)
        return left->offset == right->offset;
    return left->file == right->file && left->position < right->position + right->length &&
           right->position < left->position + left->length;
}

static void report(const struct repair_task *task, const char *state, const char *remedy)
{
    const struct damage *damage = &task->damage;
    struct problem problem;
    if (damage->kind == DAMAGE_BLOCK)
        problem_set(&problem, -EIO, "this node's copy of %u bytes from position %llu %s",
                    damage->length, (unsigned long long)damage->position, state);
    else
        problem_set(&problem, -EIO, "this node's journal entry for offset %llu %s",
                    (unsigned long long)damage->offset, state);
    problem_remedy(&problem, "%s", remedy);
    errors_report(task->replica->local, damage->kind == DAMAGE_BLOCK ? damage->file : 0, &problem);
}

/* A read has met the damage again. It skips the back-off, as a replica may have come back
 * meanwhile. RETRY_MS_MIN must have passed, or two damaged replicas would set each other off
 * without end. */
static void retry_now(struct repair_task *task)
{
    if (!task->exhausted ||
        runtime_now(task->replica->runtime) < task->round_ended_ms + RETRY_MS_MIN)
        return;
    task->readers_wait = true;
    task->retry_ms = 0;
    local_partition_wake(task->replica->local);
}

void repair_begin(struct replica *replica, const struct damage *damage)
{
    if (damage->kind == DAMAGE_TAIL) {
        struct problem problem;
        problem_set(&problem, -EIO, "this node's copy of records above HW is damaged");
        problem_remedy(&problem, "they are cut off, and copied again from the leader");
        replica_log_break(replica, &problem);
        return;
    }

    size_t count = 0;
    struct repair_task *task;
    DL_FOREACH(replica->repair_tasks, task) {
        if (same_damage(&task->damage, damage)) {
            retry_now(task);
            return;
        }
        count++;
    }
    if (count == REPAIR_TASKS_MAX)
        drop(replica->repair_tasks);

    task = memory_zeroed(sizeof *task);
    task->replica = replica;
    task->damage = *damage;
    task->readers_wait = true;
    DL_APPEND(replica->repair_tasks, task);
    replica->manager->repair_task_count++;
    report(task, "is damaged", "it is being fetched from another replica; check this disk");
    replica_log_mark_suspect(replica);
}

void repair_reset_backoff(struct replica *replica)
{
    struct repair_task *task;
    DL_FOREACH(replica->repair_tasks, task)
        task->round_ended_ms = 0;
}

static nodeset linked_replicas(const struct replica *replica)
{
    const struct partition_host *host = &replica->runtime->host;
    return leadership_replicas(&replica->partition->leadership) & host->linked &
           ~nodeset_of(host->self);
}

/* A replica that has come back, or caught up, since the last round began may have a good copy. */
static bool has_new_source(const struct repair_task *task)
{
    nodeset linked = linked_replicas(task->replica);
    nodeset in_sync = linked & task->replica->partition->leadership.isr;
    return (linked & ~task->linked) || (in_sync & ~task->in_sync);
}

bool repair_worth_waiting(const struct replica *replica)
{
    const struct repair_task *task;
    DL_FOREACH(replica->repair_tasks, task) {
        if (task->readers_wait || has_new_source(task))
            return true;
    }
    return false;
}

bool repair_pending(const struct replica *replica)
{
    const struct repair_task *task;
    DL_SEARCH_SCALAR(replica->repair_tasks, task, exhausted, false);
    return task;
}

static int apply_copy(const struct repair_task *task, const struct message *reply)
{
    struct log *log = task->replica->partition->log;
    if (task->damage.kind == DAMAGE_BLOCK)
        return log_repair_block(log, &task->damage, reply->payload, reply->reply.agrees);

    struct batch batch;
    struct codec codec = codec_decoder(reply->payload);
    message_code_batch(&codec, &batch);
    if (!codec_complete(&codec) || batch.base_offset != task->damage.offset)
        return -EBADMSG;
    return log_repair_entry(log, &batch);
}

static void end_round(struct repair_task *task)
{
    const struct replica *replica = task->replica;
    nodeset peers = leadership_replicas(&replica->partition->leadership) &
                    replica->runtime->metadata->live & ~nodeset_of(replica->runtime->host.self);
    uint64_t delay_ms = (uint64_t)RETRY_MS_MIN << MIN(task->rounds, 10);
    task->round_ended_ms = runtime_now(replica->runtime);
    task->retry_ms = task->round_ended_ms + MIN(delay_ms, RETRY_MS_MAX);
    task->rounds++;
    task->readers_wait = false;

    if (!task->exhausted &&
        (!(peers & ~task->lacking) || task->rounds >= ROUNDS_BEFORE_REJOINING)) {
        task->exhausted = true;
        scrub_file_note_unmended(task->replica, &task->damage);
        report(task, "is damaged, and no replica that answers has a good copy",
               "bring back the other replicas; or copy out what can be read and remove the file, "
               "which lets followers catch up");
    }
    local_partition_wake(task->replica->local);
}

static void on_reply(struct rpc *rpc, const struct message *reply);

static void ask_next(struct repair_task *task)
{
    assert(!task->asking);
    struct partition *partition = task->replica->partition;
    node_id peer = nodeset_first(task->untried);
    if (!peer) {
        end_round(task);
        return;
    }

    const struct damage *damage = &task->damage;
    bool block = damage->kind == DAMAGE_BLOCK;
    task->untried &= ~nodeset_of(peer);
    task->asking = true;
    task->rpc = (struct rpc){
        .local = task->replica->local,
        .peer = peer,
        .message =
            {
                .type = block ? MESSAGE_COPY_BLOCK : MESSAGE_COPY_ENTRY,
                .request =
                    {
                        .file = block ? damage->file : 0,
                        .position = block ? damage->position : damage->offset,
                        .size = block ? damage->length : 0,
                        .point = partition_point(partition, log_state(partition->log)->hw),
                    },
            },
        .deadline_ms = runtime_now(task->replica->runtime) + COPY_TIMEOUT_MS,
        .outage_timeout_ms = OUTAGE_TIMEOUT_MS,
        .done = on_reply,
    };
    rpc_start(&task->rpc);
}

static void on_reply(struct rpc *rpc, const struct message *reply)
{
    struct repair_task *task = CONTAINER_OF(rpc, struct repair_task, rpc);
    task->asking = false;
    if (task->replica->runtime->closing)
        return;

    int rc = reply && reply->reply.error == ERROR_NONE ? apply_copy(task, reply) : -ENODATA;
    if (rc == -EAGAIN) {
        task->retry_ms = runtime_now(task->replica->runtime) + RETRY_MS_MIN;
        local_partition_wake(task->replica->local);
        return;
    }
    if (rc == 0) {
        report(task, "was damaged, and has been repaired", "check this disk");
        drop(task);
        return;
    }
    if (reply)
        task->lacking |= nodeset_of(rpc->peer);
    ask_next(task);
}

static void begin_round(struct repair_task *task)
{
    task->readers_wait |= has_new_source(task);
    task->linked = task->untried = linked_replicas(task->replica);
    task->in_sync = task->linked & task->replica->partition->leadership.isr;
    task->lacking = 0;
    ask_next(task);
}

uint64_t repair_step(struct replica *replica)
{
    const struct runtime *runtime = replica->runtime;
    uint64_t deadline = NEVER;
    struct repair_task *task;
    struct repair_task *next;
    DL_FOREACH_SAFE(replica->repair_tasks, task, next) {
        if (task->damage.kind == DAMAGE_BLOCK &&
            !metadata_file(runtime->metadata, task->damage.file)) {
            drop(task);
            continue;
        }
        task->linked &= linked_replicas(replica);
        task->in_sync &= replica->partition->leadership.isr;
        if (!task->asking && (runtime_now(runtime) >= task->retry_ms || has_new_source(task)))
            begin_round(task);
        if (!task->asking)
            deadline = MIN(deadline, task->retry_ms);
    }
    return deadline;
}
