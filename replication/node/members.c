/* Follows the membership that the metadata records: whom the network admits, what the controller
 * has to do about nodes that come and go, and this node's own departure. */
#include "replication/node/members.h"

#include <string.h>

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

static void follow_member(struct node *node, const struct roster *before, node_id id)
{
    struct runtime *runtime = &node->runtime;
    const struct roster *roster = &runtime->roster;
    bool succeeded = roster_number(before, id) != roster_number(roster, id);
    bool was_member = nodeset_has(before->members, id);
    bool is_member = nodeset_has(roster->members, id);
    bool stays = was_member && is_member && !succeeded;
    if (was_member == is_member && !succeeded &&
        strcmp(before->address[id], roster->address[id]) == 0)
        return;
    reachability_on_address(node, id);
    if (succeeded)
        peers_forget(runtime, id);
    if (was_member && !stays && runtime->host.registered)
        errors_notice(runtime, "node %u is shut out", roster_number(before, id));
    if (is_member && runtime->host.registered)
        errors_notice(runtime, stays ? "node %u was moved to %s" : "node %u was added, at %s",
                      roster_number(roster, id), roster->address[id]);
}

static void follow_roster(struct node *node, const struct roster *before)
{
    struct runtime *runtime = &node->runtime;
    const struct roster *roster = &runtime->roster;
    if (!runtime->client && roster_refuses(roster, runtime->host.self, runtime->options.lap)) {
        members_on_removed(node);
        return;
    }
    for (node_id id = 1; id <= NODES_MAX; id++)
        follow_member(node, before, id);
    recompute_highest_index(node, roster_shut_out(roster));
    if (!runtime->client)
        storage_versions_follow_roster(node);
    log_store_limit_descriptors(node->replicas.store, members_spare_descriptors(node));
    if (runtime->phase != PHASE_OPEN)
        node->options.network->set_roster(node->options.network, roster);
}

void members_on_applied(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    members_review_soon(node);
    if (!membership_has_news(runtime->metadata, &runtime->roster))
        return;
    struct roster before = runtime->roster;
    struct roster recorded;
    membership_roster(runtime->metadata, &recorded);
    roster_merge(&runtime->roster, &recorded);
    follow_roster(node, &before);
}

void members_on_met(struct node *node, node_id id, uint32_t lap)
{
    struct roster before = node->runtime.roster;
    if (roster_advance(&node->runtime.roster, id, lap))
        follow_roster(node, &before);
}

const char *node_address(const struct node *node)
{
    const struct runtime *runtime = &node->runtime;
    bool current = runtime->host.registered && !runtime->shut_out;
    return current ? runtime->roster.address[runtime->host.self] : NULL;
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
    if (runtime_is_controller(runtime))
        step_as_controller(node);
    uint64_t depart_ms = depart(node);
    members->review_ms = MIN(members->review_ms, depart_ms);
    return members->review_ms;
}
