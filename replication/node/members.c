/* Follows the membership that the metadata records: whom the network admits, what the controller
 * has to do about nodes that come and go, and this node's own departure. */
#include "replication/node/members.h"

#include "replication/controller/voter_plan.h"
#include "replication/metadata/membership.h"
#include "replication/node/node.h"

/* An operator may be following the removal on this very mount. The node waits this long after their
 * last request, so that they can ask again. */
enum { OPERATOR_WAIT_MS = 5000 };

/* The descriptors that the logs keep however many nodes join. Links seldom need all that are set
 * aside for them. */
enum { LOG_DESCRIPTORS_MIN = 8 };

void members_review_soon(struct node *node)
{
    node->members.review_ms = 0;
    node->runtime.again = true;
}

/* The roster */

uint32_t members_spare_descriptors(const struct node *node)
{
    uint32_t all = node->options.descriptors_max;
    uint32_t links =
        node->options.member_descriptors * nodeset_count(node->runtime.roster.members) +
        HASH_COUNT(node->runtime.client_links.all);
    return all > links + LOG_DESCRIPTORS_MIN ? all - links : MIN(all, LOG_DESCRIPTORS_MIN);
}

void members_stop_removed(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    struct problem problem;
    runtime->again = true;
    if (!runtime->replicas_open && spools_load(&node->client, &problem) < 0) {
        runtime_fail(runtime, &problem);
        return;
    }

    /* Best effort: without the mark, the next start is told by its peers. With it there is no next
     * start, so spooled lines must first reach lost+found, as they do in an orderly stop. */
    bool spooled = node->client.spools.bytes > 0;
    if (!spooled)
        storage_mark_removed(&node->replicas.storage);
    storage_explain_removal(&node->replicas.storage, &problem);
    if (runtime->phase == PHASE_RUNNING && !spooled) {
        runtime_fail(runtime, &problem);
        return;
    }
    errors_notice(runtime, "%s", problem.cause);
    node_stop(node);
}

/* A node that finds this in its stored metadata has yet to look at its spool. */
void members_on_removed(struct node *node)
{
    if (node->runtime.shut_out)
        return;
    node->runtime.shut_out = true;
    if (node->runtime.phase != PHASE_OPEN)
        members_stop_removed(node);
}

/* After a recovery, a lost node may have had a higher metadata index than any survivor. This node
 * would then count as behind, and soon as stalled. */
static void recompute_highest_index(struct node *node, nodeset shut_out)
{
    struct runtime *runtime = &node->runtime;
    runtime->highest_index = 0;
    NODESET_FOREACH(id, ~shut_out)
        runtime->highest_index = MAX(runtime->highest_index, runtime->peers[id].applied);
}

static void log_changes(struct node *node, nodeset before)
{
    struct runtime *runtime = &node->runtime;
    const struct roster *roster = &runtime->roster;
    NODESET_FOREACH(id, runtime->host.registered ? before ^ roster->members : 0) {
        if (nodeset_has(roster->members, id))
            errors_notice(runtime, "node %u was added, at %s", id, roster->address[id]);
        else
            errors_notice(runtime, "node %u is shut out", id);
    }
}

void members_on_applied(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    const struct metadata *metadata = runtime->metadata;
    struct roster *roster = &runtime->roster;
    nodeset shut_out = roster_ids(metadata->last_node_id) & (~metadata->members | metadata->lost);
    members_review_soon(node);
    if (metadata->last_node_id <= roster->last_id && !(shut_out & roster->members))
        return;

    nodeset before = roster->members;
    struct roster recorded;
    membership_roster(metadata, &recorded);
    roster_merge(roster, &recorded);
    recompute_highest_index(node, roster_shut_out(roster));
    if (!runtime->client && !nodeset_has(roster->members, runtime->host.self)) {
        members_on_removed(node);
        return;
    }
    log_changes(node, before);
    log_store_limit_descriptors(node->replicas.store, members_spare_descriptors(node));
    if (runtime->phase != PHASE_OPEN)
        node->options.network->set_roster(node->options.network, roster);
}

/* The controller's duties */

void members_on_controller(struct node *node)
{
    voter_plan_forget(&node->controller);
    members_review_soon(node);
}

/* A newcomer gets Raft's entries only once its storage is on record. Otherwise it could be wiped
 * and come back unnoticed, and the leader would count on entries that it had acknowledged. */
static bool next_command(const struct node *node, struct command *command)
{
    const struct metadata *metadata = node->runtime.metadata;
    NODESET_FOREACH(id, metadata->awaited & ~metadata->lost) {
        const struct peer *peer = &node->runtime.peers[id];
        if (peer->linked[LANE_CONTROL] && !metadata->nodes[id]->storage_id &&
            identity_check_genuine(node, id, LANE_CONTROL)) {
            *command = (struct command){.type = COMMAND_RECORD_STORAGE,
                                        .node = id,
                                        .storage_id = peer->chain[LANE_CONTROL].storage_id};
            return true;
        }
    }

    node_id gone = nodeset_first(membership_released(metadata) & ~metadata->live);
    if (gone)
        *command = (struct command){.type = COMMAND_EXPEL_NODE, .node = gone};
    return gone != 0;
}

static void on_proposal_end(struct call *call, int rc)
{
    (void)rc;
    struct node *node = CONTAINER_OF(call, struct node, members.proposal);
    members_review_soon(node);
}

static void step_as_controller(struct node *node)
{
    struct members *members = &node->members;
    struct command command;
    voter_plan_review(&node->controller);
    if (members->proposal.pending || !next_command(node, &command))
        return;
    proposals_submit(&node->runtime, &command, call_begin(&members->proposal, on_proposal_end));
}

/* Departure */

bool members_departing(const struct node *node)
{
    return nodeset_has(membership_released(node->runtime.metadata), node->runtime.host.self);
}

static void on_release_confirmed(struct call *call, int rc)
{
    CONTAINER_OF(call, struct members, proposal)->release_confirmed = rc == 0;
    on_proposal_end(call, rc);
}

/* The quorum may have been making this node a voter just as its removal was asked for. The others
 * may then need its vote to undo that, so it must not stop yet. It proposes a command that changes
 * nothing: once that is applied, so is any such earlier change of the voters. */
static void confirm_release(struct node *node)
{
    struct members *members = &node->members;
    struct command command = {.type = COMMAND_SET_FULL, .full = node->runtime.host.disk_full};
    if (members->proposal.pending)
        return;
    proposals_submit(&node->runtime, &command,
                     call_begin(&members->proposal, on_release_confirmed));
}

/* A node that is no longer needed stops in good order, so that its writers' queues are delivered.
 * The controller shuts it out after that. Returns when to look again. */
static uint64_t depart(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    struct members *members = &node->members;
    if (runtime->phase != PHASE_RUNNING || !members_departing(node)) {
        members->release_confirmed = false;
        return NEVER;
    }
    if (!members->release_confirmed) {
        confirm_release(node);
        return NEVER;
    }
    const struct removal_watch *watch = &node->client.removal_watch;
    if (!watch->count && watch->ended_ms &&
        runtime_now(runtime) < watch->ended_ms + OPERATOR_WAIT_MS)
        return watch->ended_ms + OPERATOR_WAIT_MS;

    errors_notice(runtime,
                  "stopping, because this node is being removed and holds nothing any more");
    node_stop(node);
    return NEVER;
}

uint64_t members_step(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    struct members *members = &node->members;
    if (members->review_ms == NEVER || runtime_now(runtime) < members->review_ms)
        return members->review_ms;

    members->review_ms = NEVER;
    if (!runtime->host.registered)
        return NEVER;
    if (runtime->controller == runtime->host.self)
        step_as_controller(node);
    uint64_t depart_ms = depart(node);
    members->review_ms = MIN(members->review_ms, depart_ms);
    return members->review_ms;
}
