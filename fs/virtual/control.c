#include "fs/virtual/control.h"

#include <stdio.h>
#include <string.h>

#include "fs/virtual/control_members.h"
#include "fs/virtual/control_protocol.h"
#include "replication/client/requests.h"

/* Concurrent commands share the quorum's syncs. But a node applies those that share one in
 * a single turn, and making a replica takes a few system calls. */
enum { TASKS_MAX = COMMAND_SLOTS / 8 };

enum stage {
    STAGE_CHECK,
    STAGE_CREATE,
    STAGE_AWAIT_WRITABLE,
    STAGE_ELECT,
    STAGE_REASSIGN,
    STAGE_AWAIT_MOVE,
    STAGE_VERIFY,
};

/* The stage that follows the check. */
static const enum stage first_stages[] = {
    [CONTROL_CREATE] = STAGE_CREATE,     [CONTROL_ELECT] = STAGE_ELECT,
    [CONTROL_REASSIGN] = STAGE_REASSIGN, [CONTROL_AWAIT_MOVE] = STAGE_AWAIT_MOVE,
    [CONTROL_VERIFY] = STAGE_VERIFY,
};

/* One call of a job, on one name. */
struct task {
    struct call call;
    struct job *job;
    size_t index; /* Of the name that it works on. */
    bool busy;
};

/* A control request in progress. Each stage goes through all the names before the next begins. */
struct job {
    struct client *client;
    struct call *call;
    struct control_request request;
    json_t *results; /* An object for each name that has been started. */
    struct problem problem; /* Once this has a code, nothing more is started. */

    enum stage stage;
    size_t next_index;
    struct task tasks[TASKS_MAX];
    uint32_t busy_count;
    bool held; /* A function further up the stack will advance the job: it must not be freed. */
};

static void finish(struct job *job)
{
    json_t *answer = json_pack("{si so so*}", "version", CONTROL_VERSION, "results", job->results,
                               "problem", control_problem_as_json(&job->problem));
    struct call *call = job->call;
    control_request_free(&job->request);
    free(job);
    control_answer(answer, call);
}

static void reassign(struct job *job, uint32_t partition, struct call *call)
{
    const struct placement *placement = &job->request.placement;
    struct command command = {
        .type = COMMAND_REASSIGN,
        .partition = partition,
        .replica_count = placement->count,
        .balancing = job->request.command.balancing,
        .uid = job->request.command.uid,
    };
    memcpy(command.replicas, placement->nodes, sizeof command.replicas);
    client_submit(job->client, &command, call);
}

static void start_call(struct job *job, struct task *task)
{
    if (job->stage == STAGE_CHECK) {
        client_await_names(job->client, &task->call);
        return;
    }
    const char *name = control_request_name(&job->request, task->index);
    if (task->index == json_array_size(job->results))
        json_array_append_new(job->results, json_pack("{ss}", "name", name));

    const struct meta_partition *partition =
        metadata_partition_named(client_metadata(job->client), name);
    if (job->stage == STAGE_CREATE) {
        struct command command = job->request.command;
        snprintf(command.name, sizeof command.name, "%s", name);
        client_submit(job->client, &command, &task->call);
    } else if (!partition) {
        call_finish(&task->call, -ENOENT);
    } else if (job->stage == STAGE_AWAIT_WRITABLE) {
        client_await_writable(job->client, partition->id, &task->call);
    } else if (job->stage == STAGE_REASSIGN) {
        reassign(job, partition->id, &task->call);
    } else if (job->stage == STAGE_AWAIT_MOVE) {
        client_await_move(job->client, partition->id, &task->call);
    } else if (job->stage == STAGE_VERIFY) {
        client_verify(job->client, partition->id, job->request.replica, &job->request.verification,
                      &task->call);
    } else {
        client_elect(job->client, partition->id, job->request.leader, job->request.unclean,
                     job->request.command.uid, &task->call);
    }
}

/* Returns false if there is no next stage. */
static bool begin_next_stage(struct job *job)
{
    job->next_index = 0;
    if (job->stage == STAGE_CREATE) {
        job->stage = STAGE_AWAIT_WRITABLE;
        return true;
    }
    if (job->stage != STAGE_CHECK)
        return false;

    if (!client_request_begun(job->client, job->call->unique) &&
        control_request_check(&job->request, client_metadata(job->client), &job->problem) < 0)
        client_report(job->client, 0, control_request_name(&job->request, 0), &job->problem);
    job->stage = first_stages[job->request.type];
    return true;
}

static void on_call_done(struct call *call, int rc);

/* A loop rather than recursion: thousands of calls in a row may each end at once. */
static void advance(struct job *job)
{
    if (job->held)
        return;
    job->held = true;
    while (!job->problem.code && job->busy_count < TASKS_MAX) {
        size_t count = job->stage == STAGE_CHECK ? 1 : json_array_size(job->request.names);
        if (job->next_index == count) {
            if (job->busy_count > 0 || !begin_next_stage(job))
                break;
            continue;
        }
        struct task *task = job->tasks;
        while (task->busy)
            task++;
        *task = (struct task){
            {.done = on_call_done, .unique = job->call->unique}, job, job->next_index++, true};
        job->busy_count++;
        start_call(job, task);
    }
    job->held = false;
    if (job->busy_count == 0)
        finish(job);
}

static json_t *verification_as_json(const struct verification *done)
{
    char digest[2 * SHA256_BYTES + 1];
    for (size_t i = 0; i < SHA256_BYTES; i++)
        snprintf(digest + 2 * i, 3, "%02x", done->digest[i]);
    if (done->digest_end)
        return json_pack("{sI ss}", "position", (json_int_t)done->position, "digest", digest);
    return json_pack("{sI sI sb sI sI sI sI sI}", "file", (json_int_t)done->file, "position",
                     (json_int_t)done->position, "finished", done->finished, "bytes_left",
                     (json_int_t)done->bytes_left, "records", (json_int_t)done->records, "bytes",
                     (json_int_t)done->bytes, "mended", (json_int_t)done->mended, "unmended",
                     (json_int_t)done->unmended);
}

static void record_success(struct job *job, const struct task *task)
{
    json_t *result = json_array_get(job->results, task->index);
    const struct meta_partition *partition = metadata_partition_named(
        client_metadata(job->client), control_request_name(&job->request, task->index));
    if (partition)
        json_object_set_new(result, "leader",
                            json_integer(metadata_number(client_metadata(job->client),
                                                         partition->leadership.leader)));

    struct problem warning;
    if (partition && job->stage == STAGE_CREATE &&
        settings_review(&partition->settings, job->request.command.patch.given, &warning) < 0)
        json_object_set_new(result, "warning", control_problem_as_json(&warning));
    if (job->stage == STAGE_VERIFY)
        json_object_update_new(result, verification_as_json(&job->request.verification));
    if (job->stage == STAGE_ELECT && task->call.size != UINT64_MAX) {
        json_object_set_new(
            result, "leader",
            json_integer(metadata_number(client_metadata(job->client), (node_id)task->call.id)));
        json_object_set_new(result, "leo", json_integer((json_int_t)task->call.size));
    }
}

static void record_failure(struct job *job, const struct task *task, int rc)
{
    struct problem problem;
    if (task->call.problem)
        problem = *task->call.problem;
    else
        problem_set(&problem, rc, "%s", strerror(-rc));
    if (job->stage != STAGE_CHECK)
        json_object_set_new(json_array_get(job->results, task->index), "problem",
                            control_problem_as_json(&problem));

    /* One refused election says nothing of the next, but without a controller all would fail. */
    bool carry_on = job->stage == STAGE_ELECT && rc != -ENOTCONN && client_controller(job->client);
    if (!carry_on && !job->problem.code)
        job->problem = problem;
}

static void on_call_done(struct call *call, int rc)
{
    struct task *task = CONTAINER_OF(call, struct task, call);
    struct job *job = task->job;
    if (rc < 0)
        record_failure(job, task, rc);
    else if (job->stage != STAGE_CHECK)
        record_success(job, task);
    assert(task->busy && job->busy_count > 0);
    task->busy = false;
    job->busy_count--;
    advance(job);
}

static void on_interrupt(struct call *call)
{
    struct job *job = call->holder;
    problem_set(&job->problem, -EINTR, "interrupted");
    job->held = true;
    for (size_t i = 0; i < TASKS_MAX; i++) {
        if (job->tasks[i].busy)
            call_interrupt(&job->tasks[i].call);
    }
    job->held = false;
    advance(job);
}

void control_run(struct client *client, struct slice text, struct attributes owner,
                 struct call *call)
{
    struct job *job = memory_zeroed(sizeof *job);
    int rc = control_request_parse(text, &job->request, &job->problem);
    job->request.command.uid = owner.uid;
    if (rc < 0) {
        client_report(client, 0, ".cluster/" CONTROL_NAME, &job->problem);
    } else if (job->request.type >= CONTROL_MEMBERS) {
        control_members_run(client, &job->request, call);
        control_request_free(&job->request);
        free(job);
        return;
    }

    job->client = client;
    job->call = call;
    job->results = json_array();
    call->holder = job;
    call->interrupt = on_interrupt;
    owner.mode |= job->request.command.attributes.mode;
    job->request.command.attributes = owner;
    advance(job);
}
