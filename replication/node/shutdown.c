/* An orderly stop, as a sequence of phases. Each ends when its work is done or its time is up, so a
 * node stops whatever state its cluster is in. */
#include <inttypes.h>
#include <utlist.h>

#include "replication/base/text.h"
#include "replication/client/appender.h"
#include "replication/client/lost_found.h"
#include "replication/node/internal.h"
#include "replication/partition/leader.h"

enum {
    RETIRE_MS_MAX = 300,

    /* For writes whose callers still wait, and so will hear of a failure. */
    DELIVER_MS_MIN = 5000,
};

static bool has_majority(const struct node *node)
{
    nodeset reached = nodeset_of(node->host.self);
    NODESET_FOREACH(id, node->metadata->voters)
        reached |= node->peers[id].linked[LANE_CONTROL] ? nodeset_of(id) : 0;
    return nodeset_is_majority(reached, node->metadata->voters);
}

static bool alone(const struct node *node)
{
    return node->host.linked == nodeset_of(node->host.self);
}

static void begin_delivering(struct node *node)
{
    for (struct local *local = node->locals; local; local = local->hh.next) {
        if (!local->removed)
            local->producer.closed = -ENOTCONN;
        if (local->producer.blocked)
            local_wake(local);
    }
    if (!alone(node))
        node->options.quorum.post(node->options.quorum.context,
                                  &(struct quorum_event){.kind = QUORUM_RETIRE});
}

static bool delivered(const struct node *node)
{
    bool retired = alone(node) || !has_majority(node) ||
                   (node->controller && node->controller != node->host.self) ||
                   node_now(node) >= node->phase_ms + RETIRE_MS_MAX;
    return retired && node->producer_host.queued_bytes == 0;
}

/* Lines that acks=close has accepted get as long as they make progress. */
static uint64_t delivery_limit_ms(const struct node *node)
{
    uint64_t limit_ms = 0;
    for (const struct local *local = node->locals; local; local = local->hh.next)
        limit_ms = MAX(limit_ms, producer_outage_timeout(&local->producer, node->phase_ms));
    return limit_ms;
}

void shutdown_end_writers(struct node *node)
{
    struct problem problem;
    errors_explain_stop(&problem);
    for (struct local *local = node->locals; local; local = local->hh.next) {
        if (local->removed)
            continue;
        producer_close(&local->producer, &problem);
        struct handle *handle;
        DL_FOREACH(local->handles, handle) {
            if (handle_unsent(handle).partial_line_bytes)
                appender_fail(handle->appender, &problem);
        }
    }
}

static void begin_draining(struct node *node)
{
    shutdown_end_writers(node);
    node->host.leaving = true;
}

/* Otherwise the successor could lack lines that acks=1 has acknowledged. */
static bool drained(const struct node *node)
{
    for (const struct local *local = node->locals; local; local = local->hh.next) {
        const struct partition *partition = &local->partition;
        nodeset followers = partition->leadership.isr & node->host.linked;
        if (partition->leader && !leader_drained(partition->leader, followers))
            return false;
    }
    return true;
}

static void on_farewell_end(struct call *call, int rc)
{
    (void)rc;
    CONTAINER_OF(call, struct node, farewell)->saying_farewell = false;
}

static void begin_leaving(struct node *node)
{
    if (!node->host.registered)
        return;
    struct command command = {
        .type = COMMAND_SET_NODE_STATE,
        .node = node->host.self,
        .node_incarnation = node->host.incarnation,
        .state = NODE_STOPPED,
    };
    node->saying_farewell = true;
    node->farewell = (struct call){.done = on_farewell_end};
    proposals_submit(node, &command, &node->farewell);
}

/* A node that is being removed stays to hear that it has been. It is told when it dials again. */
static bool left(const struct node *node)
{
    if (node->members.removed || members_departing(node))
        return node->members.removed;
    return !node->saying_farewell || !has_majority(node);
}

static void begin_flushing(struct node *node)
{
    for (struct local *local = node->locals; local; local = local->hh.next) {
        struct log *log = local->partition.log;
        partition_serve(&local->partition, false);
        if (log && !log_state(log)->checkpointed && !log_state(log)->failure)
            log_checkpoint(log);
    }
}

static bool flushed(const struct node *node)
{
    for (const struct local *local = node->locals; local; local = local->hh.next) {
        if (local->partition.log && log_state(local->partition.log)->flushing)
            return false;
    }
    return true;
}

static bool all_safe(const struct node *node)
{
    for (const struct local *local = node->locals; local; local = local->hh.next) {
        if (!local->replica || local->removed)
            continue;
        if (!replica_log_sound(local))
            return false;
        const struct log_state *state = log_state(local->partition.log);
        if (state->flushed < state->leo || !state->settled)
            return false;
    }
    return node->attached;
}

static bool stored(const struct node *node)
{
    return flushed(node) && !lost_found_busy(node->lost_found);
}

/* The clean mark tells the next start that a reboot in between has lost nothing. */
static void mark_clean(struct node *node)
{
    if (!flushed(node) || !all_safe(node) ||
        storage_write_applied(&node->storage, node->metadata->index, true) < 0) {
        errors_notice(node, "stopped, but not everything is known to be on the disk");
        return;
    }

    struct problem problem;
    node->storage.identity.clean = true;
    if (storage_save(&node->storage, &problem) < 0)
        node_report(node, 0, NULL, &problem);
    errors_notice(node, "stopped");
}

static void begin_stopped(struct node *node)
{
    mark_clean(node);
    if (!node->undelivered_bytes)
        return;
    struct problem problem;
    problem_set(&problem, -ECANCELED,
                "stopped without delivering %" PRIu64
                " bytes of lines that acks=close had accepted",
                node->undelivered_bytes);
    problem_remedy(&problem, "append again what is missing from the copies in %s/undelivered",
                   text_escape(node->lost_directory).text);
    node_fail(node, &problem);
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
    node->phase++;
    node->phase_ms = node_now(node);
    node->again = true;
    phases[node->phase].begin(node);
}

void node_stop(struct node *node)
{
    if (node->phase == PHASE_RUNNING)
        next_phase(node);
}

uint64_t shutdown_step(struct node *node)
{
    if (node->phase <= PHASE_RUNNING || node->phase == PHASE_STOPPED)
        return NEVER;

    uint64_t now_ms = node_now(node);
    uint64_t limit_ms = node->phase_ms + phases[node->phase].limit_ms;
    if (node->phase == PHASE_DELIVERING && now_ms >= limit_ms)
        limit_ms = delivery_limit_ms(node);
    if (now_ms >= limit_ms || phases[node->phase].over(node)) {
        next_phase(node);
        return NEVER;
    }
    return now_ms < node->phase_ms + RETIRE_MS_MAX ? node->phase_ms + RETIRE_MS_MAX : limit_ms;
}
