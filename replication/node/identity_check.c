#include "replication/node/identity_check.h"

#include <string.h>

#include "replication/base/text.h"
#include "replication/node/node.h"

/* A peer has yet to choose between this process and another with the same id. The check waits this
 * long for that, which is more than the pause between two dials. */
enum { CONTEST_MS = 3000 };

enum { HELD_BYTES_MAX = 256 * KIB }; /* For each peer. */

/* Refusals */

static const char *describe_fault(uint64_t storage_id, const struct storage_version *known)
{
    return storage_id == known->storage_id ? "is an older copy of the one that it has run with"
                                           : "was wiped or replaced";
}

static int set_remedy(const char *cluster_home, const char *mount_point, node_number number,
                      struct problem *problem)
{
    bool printable = mount_point && strlen(mount_point) <= CLUSTER_HOME_BYTES_MAX &&
                     text_is_shell_word(mount_point);
    return problem_remedy(problem,
                          "start it with the data.dir that it last ran with; if that is lost, run "
                          "'isrfs node replace %u %s %s' where 'isrfs init' ran, with the mount "
                          "point of a node that runs there; if the whole cluster is lost, run "
                          "'isrfs recover' on a backup",
                          number, cluster_home[0] ? cluster_home : "DIR",
                          printable ? mount_point : "MOUNTPOINT");
}

static void explain_refusal(node_number self, const char *directory, const char *fault,
                            struct problem *problem)
{
    problem_set(problem, -EPERM,
                "node %u is refused: its data directory %s %s, so it has forgotten its votes and "
                "its records",
                self, directory, fault);
}

/* Stops this node. The version that it lacks is stored in the node directory, because the next
 * start may reach no peer that remembers it. */
static void refuse(struct node *node, const struct storage_version *known)
{
    struct runtime *runtime = &node->runtime;
    if (runtime->failure.code)
        return;
    struct problem problem;
    explain_refusal(runtime_own_number(runtime), node->replicas.storage.directory,
                    describe_fault(node->versions.shown.storage_id, known), &problem);
    set_remedy(node->cluster_home, node->mount_point, runtime_own_number(runtime), &problem);
    runtime_fail(runtime, &problem);
    version_store_write_joined(node->options.disk, node->node_directory,
                               &node->replicas.storage.identity, known, true);
}

static void refuse_duplicate(struct node *node, node_id witness)
{
    struct problem problem;
    problem_set(&problem, -EPERM,
                "node %u is refused: it runs already, from another copy of its directory, and is "
                "linked to node %u",
                runtime_own_number(&node->runtime), roster_number(&node->runtime.roster, witness));
    problem_remedy(&problem, "delete this copy; to run another node on this host, use 'isrfs node "
                             "add'");
    runtime_fail(&node->runtime, &problem);
}

/* The node directory */

/* `joined` is NULL if the node has never joined. */
static int check_storage(const struct node_options *options, const struct storage *storage,
                         const struct storage_version *joined, struct problem *problem)
{
    const struct storage_identity *identity = &storage->identity;
    const char *fault = "was wiped or replaced";
    if (identity->has_quorum_store) {
        struct version_table table;
        if (version_store_read(storage, &table, problem) < 0)
            return problem->code;
        if (!joined || storage_chain_contains(&table.chain, joined))
            return version_store_discard_outdated(storage, &table, problem);
        fault = describe_fault(identity->storage_id, joined);
    } else if (!joined) {
        return 0;
    }
    node_number self = node_number_at(options->self, cluster_lap(options->cluster, options->self));
    explain_refusal(self, storage->directory, fault, problem);
    return set_remedy(options->cluster->home, options->mount_point, self, problem);
}

int identity_check_data_directory(const struct node_options *options,
                                  const struct storage_identity *expected, struct problem *problem)
{
    struct storage_version joined;
    int rc = version_store_read_joined(options->disk, options->node_directory, expected, &joined);
    if (rc < 0 && rc != -ENOENT) {
        problem_set(problem, rc, "cannot read %s/" JOINED_FILE ": %s", options->node_directory,
                    strerror(-rc));
        return problem_remedy(problem, "check its permissions and its disk");
    }

    bool has_joined = rc == 0;
    struct storage storage;
    rc = storage_identify(&storage, options->disk, options->data_directory, expected, problem);
    if (rc == 0)
        rc = check_storage(options, &storage, has_joined ? &joined : NULL, problem);
    storage_close(&storage);
    return rc;
}

/* Peers */

bool identity_check_blocks(const struct identity_check *identity_check, enum message_type type)
{
    return !identity_check->passed && (type == MESSAGE_RAFT || type == MESSAGE_PROPOSE);
}

void identity_check_hold(struct identity_check *identity_check, node_id peer, struct slice frame)
{
    struct codec codec = codec_encoder(&identity_check->held[peer]);
    if (codec.output->size + frame.size <= HELD_BYTES_MAX)
        codec_slice(&codec, &frame, HELD_BYTES_MAX);
}

void identity_check_close(struct identity_check *identity_check)
{
    for (node_id id = 1; id <= NODES_MAX; id++)
        buffer_free(&identity_check->held[id]);
}

void identity_check_start(struct node *node)
{
    node->identity_check.deadline_ms = runtime_now(&node->runtime) + OUTAGE_TIMEOUT_MS;
}

bool identity_check_genuine(const struct node *node, node_id peer, enum lane lane)
{
    struct storage_version known = storage_versions_known(node, peer, lane);
    return storage_chain_contains(&node->runtime.peers[peer].chain[lane], &known);
}

static void on_link_up(struct node *node, const struct link_event *event)
{
    const struct storage_chain *chain = &event->chain;
    node->runtime.peers[event->peer].chain[event->lane] = *chain;

    /* A peer may vote before it has registered, so its storage is remembered from its first
     * link. */
    struct storage_version known = storage_versions_known(node, event->peer, event->lane);
    if (known.storage_id != chain->storage_id) {
        struct storage_version met = storage_chain_latest(chain);
        storage_versions_learn(node, event->peer, &met);
    }
    if (event->lane != LANE_CONTROL || identity_check_genuine(node, event->peer, LANE_CONTROL))
        return;

    struct problem problem;
    node_number number = node_number_at(event->peer, event->lap);
    problem_set(&problem, -EPERM, "node %u is refused: its data directory %s", number,
                describe_fault(chain->storage_id, &known));
    set_remedy(node->cluster_home, node->mount_point, number, &problem);
    errors_add(&node->runtime, 0, NULL, &problem);
}

void identity_check_on_link(struct node *node, const struct link_event *event)
{
    struct identity_check *identity_check = &node->identity_check;
    if (event->change == LINK_UP)
        on_link_up(node, event);
    else if (event->change == LINK_DOWN && event->lane == LANE_CONTROL)
        buffer_free(&identity_check->held[event->peer]);
    else if (event->change == LINK_RIVAL)
        identity_check->rivalled |= nodeset_of(event->peer);
    else if (event->change == LINK_CONTESTED)
        identity_check->deadline_ms = runtime_now(&node->runtime) + CONTEST_MS;
    else if (event->change == LINK_DUPLICATE && !node->runtime.host.registered)
        refuse_duplicate(node, event->peer);
}

bool identity_check_on_heartbeat(struct node *node, node_id peer, const struct message *message)
{
    const struct heartbeat *heartbeat = &message->heartbeat;
    if (!storage_chain_contains(&node->versions.shown, &heartbeat->your_version)) {
        refuse(node, &heartbeat->your_version);
        return true;
    }
    node->identity_check.answered |= nodeset_of(peer);
    storage_versions_learn(node, peer, &heartbeat->version);
    node->versions.rival_count += heartbeat->rivalled;
    if (message->payload.size == 0)
        return true;

    struct codec codec = codec_decoder(message->payload);
    storage_versions_learn_peers(node, &codec);
    return !codec.failed && committed_points_learn(node, peer, message->index, codec.input);
}

void identity_check_on_applied(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    const struct meta_node *meta = runtime->metadata->nodes[runtime->host.self];
    if (!meta || runtime->metadata->numbers.laps[runtime->host.self] != runtime->options.lap)
        return;
    bool replaced = meta->storage_id && meta->storage_id != node->versions.shown.storage_id;
    bool superseded = meta->incarnation > runtime->host.incarnation ||
                      (meta->incarnation == runtime->host.incarnation && !runtime->host.registered);

    /* The metadata has no token for that start, so only its storage id can be stored as
     * evidence. */
    if (replaced || superseded)
        refuse(node, &(struct storage_version){.storage_id = meta->storage_id});
}

static bool awaits_a_peer(const struct node *node)
{
    const struct runtime *runtime = &node->runtime;
    NODESET_FOREACH(id, runtime->roster.members & ~node->identity_check.answered) {
        const struct peer *peer = &runtime->peers[id];
        bool impostor =
            peer->linked[LANE_CONTROL] && !identity_check_genuine(node, id, LANE_CONTROL);
        if (id != runtime->host.self && !peer->refused && !impostor)
            return true;
    }
    return false;
}

uint64_t identity_check_step(struct node *node)
{
    struct identity_check *identity_check = &node->identity_check;
    assert(!identity_check->passed);
    if (runtime_now(&node->runtime) < identity_check->deadline_ms && awaits_a_peer(node))
        return identity_check->deadline_ms;
    identity_check->passed = true;
    return NEVER;
}
