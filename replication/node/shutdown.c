/* An orderly stop, as a sequence of phases. Each ends when its work is done or its time is up, so a
 * node stops whatever state its cluster is in. */
#include "replication/node/shutdown.h"

#include <inttypes.h>

#include "replication/base/text.h"
#include "replication/client/lost_found.h"
#include "replication/log/state.h"
#include "replication/node/ended_producers.h"
#include "replication/node/node.h"
#include "replication/partition/leader.h"
#include "replication/replica/replica_log.h"

enum {
    /* How long a controller waits for another node to take over the Raft lead. */
    RETIRE_MS_MAX = 300,

    /* The least time for delivery, which is enough for writes whose callers still wait and so will
     * hear of a failure. client_delivery_limit_ms() may extend it. */
    DELIVER_MS_MIN = 5000,

    /* For a removed node to move its spool to lost+found. Its next start goes on with the rest. */
    EMPTYING_MS_MAX = 60000,
};

static bool has_majority(const struct node *node)
{
    const struct runtime *runtime = &node->runtime;
    nodeset reached = nodeset_of(runtime->host.self);
    NODESET_FOREACH(id, runtime->metadata->voters)
        reached |= runtime->peers[id].linked[LANE_CONTROL] ? nodeset_of(id) : 0;
    return nodeset_is_majority(reached, runtime->metadata->voters);
}

static bool alone(const struct node *node)
{
    return node->runtime.client || node->runtime.host.linked == nodeset_of(node->runtime.host.self);
}

static void begin_delivering(struct node *node)
{
    if (!node->shutdown.restarting)
        client_refuse_writes(&node->client);
    if (!alone(node))
        node_post_to_quorum(node, &(struct quorum_event){.kind = QUORUM_RETIRE});
}

static uint64_t retire_by_ms(const struct node *node)
{
    return node->shutdown.phase_ms + RETIRE_MS_MAX + peers_disk_allowance_ms(&node->runtime);
}

static bool delivered(const struct node *node)
{
    const struct runtime *runtime = &node->runtime;
    if (runtime->shut_out && (node->client.spools.bytes || node->client.spools.shut_out))
        return true;
    bool retired = alone(node) || !has_majority(node) ||
                   (runtime->controller && runtime->controller != runtime->host.self) ||
                   runtime_now(runtime) >= retire_by_ms(node);
    bool sent = node->client.producer_shared.queued.used == 0 && !spools_delivering(&node->client);
    return retired && (node->shutdown.restarting || sent);
}

/* A node that leaves the cluster has no later run to deliver its spool, so that goes to lost+found.
 * Returns whether this is still under way. */
static bool empty_spool(struct node *node)
{
    struct client *client = &node->client;
    bool last_run =
        node->runtime.shut_out || (members_departing(node) && !node->shutdown.restarting);
    if (last_run && client->spools.bytes && !client->spools.shut_out) {
        spools_shut_out(client);
        node->runtime.again = true;
    }
    return client->spools.shut_out && !spools_emptied(client);
}

static void begin_draining(struct node *node)
{
    if (!node->shutdown.restarting)
        client_end_writers(&node->client);
    node->runtime.host.leaving = true;
}

/* Whether the followers in each ISR have all that their leader here has. Otherwise the next leader
 * could lack lines that acks=1 has acknowledged. A client waits for its spool to be deleted, since
 * only then can the nodes forget its producers. */
static bool drained(const struct node *node)
{
    if (node->runtime.client)
        return node->shutdown.restarting || node->client.spools.job_count == 0;
    for (const struct local_partition *local = node->runtime.partitions; local;
         local = local->hh.next) {
        const struct partition *partition = &local->partition;
        nodeset followers = partition->leadership.isr & node->runtime.host.linked;
        if (partition->leader && !leader_drained(partition->leader, followers))
            return false;
    }
    return true;
}

static void begin_leaving(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    if (!runtime->host.registered || (runtime->client && node->shutdown.restarting))
        return;
    struct buffer producers = {0};
    if (runtime->client)
        ended_producers_list(&node->client, &producers);
    struct command command = {
        .type = runtime->client ? COMMAND_END_SESSION : COMMAND_SET_NODE_STATE,
        .node = runtime->host.self,
        .node_incarnation = runtime->host.incarnation,
        .state = NODE_STOPPED,
        .restarting = node->shutdown.restarting,
        .producers = buffer_slice(&producers),
    };
    proposals_submit(runtime, &command, call_begin(&node->shutdown.proposal, NULL));
    buffer_free(&producers);
}

/* A node that is being removed stays to hear that it has been. It is told when it dials again. */
static bool left(const struct node *node)
{
    if (node->runtime.shut_out || members_departing(node))
        return node->runtime.shut_out;
    return !node->shutdown.proposal.pending ||
           !(node->runtime.client ? peers_in_touch(&node->runtime) : has_majority(node));
}

static void begin_flushing(struct node *node)
{
    for (struct local_partition *local = node->runtime.partitions; local; local = local->hh.next) {
        struct log *log = local->partition.log;
        partition_serve(&local->partition, false);
        if (log && !log_state(log)->checkpointed && !log_state(log)->failure)
            log_checkpoint(log);
    }
}

static bool flushed(const struct node *node)
{
    for (const struct local_partition *local = node->runtime.partitions; local;
         local = local->hh.next) {
        if (local->partition.log && log_state(local->partition.log)->flushing)
            return false;
    }
    return !node->replicas.sync.job;
}

static bool all_durable(const struct node *node)
{
    for (const struct local_partition *local = node->runtime.partitions; local;
         local = local->hh.next) {
        if (!local->has_replica || local->removed)
            continue;
        if (!replica_log_healthy(local->replica))
            return false;
        const struct log_state *state = log_state(local->partition.log);
        if (state->flushed < state->leo || !state->appendable)
            return false;
    }
    return node->runtime.replicas_open;
}

static bool stored(const struct node *node)
{
    return flushed(node) && !lost_found_busy(node->client.lost_found) &&
           (node->shutdown.restarting || node->client.spools.job_count == 0);
}

/* The clean mark tells the next start that a reboot in between has lost nothing. */
static void mark_clean(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    if (!flushed(node) || !all_durable(node) ||
        storage_write_applied(&node->replicas.storage, runtime->metadata->index, true) < 0) {
        errors_notice(runtime, "stopped, but not everything is known to be on the disk");
        return;
    }

    struct problem problem;
    node->replicas.storage.identity.clean = true;
    if (storage_save(&node->replicas.storage, &problem) < 0)
        errors_add(runtime, 0, NULL, &problem);
    errors_notice(runtime, "stopped");
}

static void begin_stopped(struct node *node)
{
    struct problem problem;
    mark_clean(node);
    if (node->runtime.shut_out && node->client.spools.shut_out) {
        if (!node->client.spools.bytes)
            storage_mark_removed(&node->replicas.storage);
        storage_explain_removal(&node->replicas.storage, &problem);
        runtime_fail(&node->runtime, &problem);
        return;
    }
    if (!node->client.undelivered_bytes)
        return;
    problem_set(&problem, -ECANCELED,
                "stopped without delivering %" PRIu64
                " bytes of lines that acks=close had accepted",
                node->client.undelivered_bytes);
    problem_remedy(&problem, "append again what is missing from the copies in %s/undelivered",
                   text_escape(node->lost_directory).text);
    runtime_fail(&node->runtime, &problem);
}

static const struct {
    void (*begin)(struct node *node);
    bool (*over)(const struct node *node);
    uint64_t limit_ms;
} phases[] = {
    [PHASE_DELIVERING] = {begin_delivering, delivered, DELIVER_MS_MIN},
    [PHASE_DRAINING] = {begin_draining, drained, 500},
    [PHASE_LEAVING] = {begin_leaving, left, 2000},
    [PHASE_FLUSHING] = {begin_flushing, stored, 60000},
    [PHASE_STOPPED] = {begin_stopped, NULL, 0},
};

static void next_phase(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    assert(runtime->phase >= PHASE_RUNNING && runtime->phase < PHASE_STOPPED);
    runtime->phase++;
    node->shutdown.phase_ms = runtime_now(runtime);
    runtime->again = true;
    phases[runtime->phase].begin(node);
}

void node_stop(struct node *node)
{
    if (node->runtime.phase == PHASE_RUNNING)
        next_phase(node);
}

void node_stop_for_restart(struct node *node)
{
    node->shutdown.restarting |= node->runtime.phase == PHASE_RUNNING;
    node_stop(node);
}

uint64_t shutdown_step(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    if (runtime->phase <= PHASE_RUNNING || runtime->phase == PHASE_STOPPED)
        return NEVER;

    uint64_t now_ms = runtime_now(runtime);
    uint64_t limit_ms = node->shutdown.phase_ms + phases[runtime->phase].limit_ms +
                        peers_disk_allowance_ms(runtime);
    if (runtime->phase == PHASE_DELIVERING && now_ms >= limit_ms)
        limit_ms = client_delivery_limit_ms(&node->client, node->shutdown.phase_ms);
    if (now_ms >= limit_ms || phases[runtime->phase].over(node)) {
        uint64_t emptied_by_ms = MAX(limit_ms, node->shutdown.phase_ms) + EMPTYING_MS_MAX;
        if (runtime->phase == PHASE_DELIVERING && empty_spool(node) && now_ms < emptied_by_ms)
            return emptied_by_ms;
        next_phase(node);
        return NEVER;
    }
    return now_ms < retire_by_ms(node) ? MIN(retire_by_ms(node), limit_ms) : limit_ms;
}
