#include "fs/virtual/control_members.h"

#include <string.h>

#include "fs/virtual/control_protocol.h"
#include "replication/base/text.h"

struct job {
    struct client *client;
    struct call *call;
    enum control_type type;
    struct command command;
    node_number replaced;
    json_t *rules; /* The command points into it. */
    struct call step;
};

static struct job *job_of(struct call *step)
{
    return CONTAINER_OF(step, struct job, step);
}

static struct call *then(struct job *job, void (*done)(struct call *, int))
{
    job->step = (struct call){.done = done, .unique = job->call->unique};
    return &job->step;
}

/* The answer */

static const struct meta_partition *find_leaderless(const struct metadata *metadata, node_id id)
{
    for (struct meta_partition *each = metadata->partitions; each; each = each->by_id.next) {
        if (!each->leadership.leader && leadership_slot(&each->leadership, id) >= 0)
            return each;
    }
    return NULL;
}

/* What an operator could do something about while a node is leaving, or NULL. */
static json_t *obstacle_as_json(const struct client *client, node_id id)
{
    const struct metadata *metadata = client_metadata(client);
    const struct meta_partition *leaderless = find_leaderless(metadata, id);
    nodeset absent = metadata_hosts(metadata) & ~metadata->live;
    nodeset absent_voters = metadata->voters & metadata_staying(metadata) & ~metadata->live;
    nodeset full = metadata_hosts(metadata) & metadata->full;
    if (!client_controller(client))
        return json_string("there is no controller");
    if (metadata->nodes[id]->replica_count == 0)
        return absent_voters ? json_sprintf("voters that it may need are down: %s",
                                            metadata_nodes_text(metadata, absent_voters).text)
                             : NULL;
    if (leaderless)
        return json_sprintf("%s has no leader", leaderless->name);
    if (absent)
        return json_sprintf("nodes that it may need are down: %s",
                            metadata_nodes_text(metadata, absent).text);
    if (full)
        return json_sprintf("nodes that it may need are full: %s",
                            metadata_nodes_text(metadata, full).text);
    return NULL;
}

static json_t *members_as_json(const struct client *client)
{
    const struct metadata *metadata = client_metadata(client);
    json_t *members = json_array();
    NODESET_FOREACH(id, metadata->members) {
        const struct meta_node *member = metadata->nodes[id];
        json_array_append_new(
            members, json_pack("{si ss sb sb si si sb so*}", "id",
                               (int)metadata_number(metadata, id), "address", member->address,
                               "awaited", member->awaited && !member->leaving, "lost", member->lost,
                               "heir", (int)metadata_number(metadata, member->replacement),
                               "replicas", (int)member->replica_count, "witness", member->witness,
                               "obstacle", member->leaving ? obstacle_as_json(client, id) : NULL));
    }
    return members;
}

static void answer(struct job *job, const struct problem *problem, bool removed)
{
    const struct client *client = job->client;
    json_t *root = json_pack(
        "{si ss si sb so so*}", "version", CONTROL_VERSION, "cluster", client_cluster_id(client),
        "last_id", (int)metadata_last_number(client_metadata(client)), "removed", removed,
        "members", members_as_json(client), "problem", control_problem_as_json(problem));
    struct call *call = job->call;
    json_decref(job->rules);
    free(job);
    control_answer(root, call);
}

static void refuse(struct job *job, enum refusal refusal)
{
    struct problem problem;
    refusal_explain(refusal, &problem);
    answer(job, &problem, false);
}

static void on_end(struct call *step, int rc)
{
    struct problem problem;
    problem_set(&problem, rc, "%s", rc == -ENOTCONN ? "the node has stopped" : strerror(-rc));
    answer(job_of(step), step->problem ? step->problem : &problem, false);
}

/* The steps */

static void on_watched(struct call *step, int rc)
{
    if (rc == 0 || rc == -EINPROGRESS)
        answer(job_of(step), &(struct problem){0}, rc == 0);
    else
        on_end(step, rc);
}

static void watch(struct call *step, int rc)
{
    struct job *job = job_of(step);
    if (rc < 0)
        on_end(step, rc);
    else
        client_await_removal(job->client, job->command.node, then(job, on_watched));
}

static void begin(struct call *step, int rc)
{
    struct job *job = job_of(step);
    const struct metadata *metadata = client_metadata(job->client);
    nodeset going = roster_ids(metadata->last_node_id) & ~metadata_staying(metadata);
    struct problem problem;
    if (rc < 0 || job->type == CONTROL_MEMBERS)
        on_end(step, rc);
    else if (client_check_rights(job->client, 0, 0, &problem) < 0)
        answer(job, &problem, false);
    else if (job->type == CONTROL_CHANGE_CLIENT || job->type == CONTROL_MOVE_NODE)
        client_submit(job->client, &job->command, then(job, on_end));
    else if (job->replaced && metadata_number(metadata, job->command.replaced) != job->replaced)
        refuse(job, REFUSAL_NO_NODE);
    else if (job->type == CONTROL_ADD_NODE)
        client_change_members(job->client, &job->command, then(job, on_end));
    else if (nodeset_has(going, job->command.node) &&
             job->command.lap == metadata->numbers.laps[job->command.node])
        watch(step, 0);
    else
        client_change_members(job->client, &job->command, then(job, watch));
}

static void on_interrupt(struct call *call)
{
    call_interrupt(&((struct job *)call->holder)->step);
}

void control_members_run(struct client *client, const struct control_request *request,
                         struct call *call)
{
    struct job *job = memory_zeroed(sizeof *job);
    *job = (struct job){.client = client,
                        .call = call,
                        .type = request->type,
                        .command = request->command,
                        .replaced = request->named[0],
                        .rules = json_incref(request->rules)};
    call->holder = job;
    call->interrupt = on_interrupt;
    client_await_names(client, then(job, begin));
}
