/* Applies what the quorum has committed: first to the metadata, then to the local partitions.
 *
 * The applied index is written down after a new log is made and before an old one is deleted. So
 * after a crash, whatever the metadata lists as of that index must be on the disk. */
#include <string.h>

#include "replication/client/inotify/name_changes.h"
#include "replication/metadata/apply.h"
#include "replication/metadata/membership.h"
#include "replication/metadata/snapshot.h"
#include "replication/node/internal.h"

static void sync_all(struct node *node)
{
    for (struct meta_partition *meta = node->metadata->partitions; meta; meta = meta->by_id.next)
        local_sync(node, meta);
}

/* An id below the metadata's next one, and yet absent, is known to have been removed. */
static void sweep_log(void *context, const char *name, uint32_t id)
{
    struct node *node = context;
    struct local *local;
    HASH_FIND(hh, node->locals, &id, sizeof id, local);
    if (!local && id < node->metadata->next_partition_id)
        log_store_remove(node->store, name, id);
    if (local && !local->replica && !local->leftover && strcmp(name, local->name) == 0)
        local->leftover = LEFTOVER_FOUND;
}

static void sweep_all(struct node *node)
{
    for (struct local *local = node->locals; local; local = local->hh.next) {
        handles_move_on(local);
        replica_log_sweep(local);
        if (!local->removed && !metadata_partition(node->metadata, local->partition.id))
            local_remove(local);
    }
    log_store_list(node->store, sweep_log, node);
}

int metadata_listener_attach(struct node *node, struct problem *problem)
{
    if (node->attached || node->phase != PHASE_RUNNING ||
        node->metadata->index < node->storage.applied)
        return 0;

    node->attached = true;
    sync_all(node);
    if (node->failure.code) {
        *problem = node->failure;
        return problem->code;
    }
    storage_write_applied(&node->storage, node->metadata->index, false);
    sweep_all(node);
    log_store_tidy(node->store);
    size_cache_recall(node);
    registration_begin(node);
    return 0;
}

static void remove_file(struct local *local, uint64_t file)
{
    handles_move_on(local);
    bool keep = handles_hold(local, file);
    if (local->partition.log)
        log_remove_file(local->partition.log, file, keep);
    if (!keep)
        size_cache_forget_file(local, file);
    local_wake(local);
}

static void follow_change(struct node *node, struct change change)
{
    const struct meta_partition *meta = metadata_partition(node->metadata, change.partition);
    if (change.every_partition)
        sync_all(node);
    else if (meta)
        local_sync(node, meta);

    if (change.every_lock)
        locks_on_any_change(node);
    else if (change.lock)
        locks_on_change(node, change.lock);

    storage_write_applied(&node->storage, node->metadata->index, false);
    struct local *local = local_find(node, change.partition);
    if (local && !meta)
        local_remove(local);
    else if (local && change.removed_file)
        remove_file(local, change.removed_file);
}

static void after_applying(struct node *node)
{
    struct problem problem;
    members_on_applied(node);
    metadata_listener_attach(node, &problem);
    node->behind_ms = node->metadata->index < node->highest_index ? node_now(node) : 0;
    proposals_on_applied(node);
    identity_check_on_applied(node);
    links_on_applied(node);
    peers_review_soon(node);
}

static void refuse_format(struct node *node, int rc, const char *what)
{
    struct problem problem;
    problem_set(&problem, rc, "a metadata %s %s", what,
                rc == -EPROTONOSUPPORT ? "has an unknown format version" : "is malformed");
    problem_remedy(&problem, "run the same version of isrfs as the other nodes");
    node_fail(node, &problem);
}

/* Those who wait for a change to reach every node need not wait for the next heartbeat. */
static void announce(struct node *node, const struct command *command)
{
    bool awaited = command_from_user(command->type) || command->type == COMMAND_ROTATE_FILE ||
                   (command->type == COMMAND_LOCK && !command->queue);
    nodeset waiting = awaited ? nodeset_of(command->origin) : 0;
    if (command->type == COMMAND_HAND_OVER || command->type == COMMAND_ELECT_RECOVERED ||
        command->type == COMMAND_FINISH_MOVE)
        waiting = node->metadata->live;
    NODESET_FOREACH(id, waiting & ~nodeset_of(node->host.self))
        peers_send_heartbeat(node, id);
}

static void tell_of_node_state(struct node *node, nodeset was_live)
{
    NODESET_FOREACH(id, node->host.registered ? was_live ^ node->metadata->live : 0) {
        enum node_state state = node->metadata->nodes[id]->state;
        errors_notice(node, "node %u %s", id,
                      state == NODE_LIVE     ? "is up"
                      : state == NODE_FENCED ? "is fenced: it is gone, silent or stuck"
                                             : "has stopped");
    }
}

static void apply(struct node *node, uint64_t index, struct slice bytes, nodeset voters)
{
    struct command command = {0};
    struct change change = {0};
    nodeset was_live = node->metadata->live;
    int rc = bytes.size ? command_decode(bytes, &command) : 0;
    if (rc < 0) {
        refuse_format(node, rc, "command");
        return;
    }

    if (bytes.size) {
        struct names_before before;
        name_changes_prepare(node->metadata, &command, &before);
        change = metadata_apply(node->metadata, index, &command);
        name_changes_on_command(node, &command, &before);
    }
    if (voters)
        membership_set_voters(node->metadata, voters);
    node->metadata->index = index;
    tell_of_node_state(node, was_live);
    if (node->attached)
        follow_change(node, change);
    if (bytes.size)
        announce(node, &command);
    after_applying(node);
}

static void restore(struct node *node, uint64_t index, struct slice bytes)
{
    struct metadata *metadata;
    int rc = snapshot_decode(bytes, &metadata);
    if (rc < 0) {
        refuse_format(node, rc, "snapshot");
        return;
    }

    struct metadata *old = node->metadata;
    node->host.metadata = node->metadata = metadata;
    metadata->index = index;
    name_changes_on_snapshot(node, old);
    metadata_free(old);
    if (node->attached) {
        follow_change(node, (struct change){.every_partition = true, .every_lock = true});
        sweep_all(node);
    }
    after_applying(node);
}

static void take_snapshot(struct node *node)
{
    struct buffer bytes = {0};
    snapshot_encode(node->metadata, &bytes);
    struct quorum_event note = {
        .kind = QUORUM_SNAPSHOT, .index = node->metadata->index, .bytes = buffer_slice(&bytes)};
    node->options.quorum.post(node->options.quorum.context, &note);
    buffer_free(&bytes);
}

static void on_controller(struct node *node, node_id controller)
{
    if (controller == node->controller)
        return;
    node->controller = controller;
    if (controller)
        errors_notice(node, "node %u is the controller", controller);
    members_on_controller(node);
    proposals_resend(node);
    peers_review_soon(node);
    if (controller == node->host.self)
        local_wake_all(node);
}

void node_on_quorum(struct node *node, const struct quorum_event *note)
{
    if (node_stopped(node))
        return;

    bool news = note->index > node->metadata->index;
    if (note->kind == QUORUM_MESSAGE)
        links_send(node, note->peer,
                   &(struct message){.type = MESSAGE_RAFT, .payload = note->bytes});
    else if (note->kind == QUORUM_APPLY && news)
        apply(node, note->index, note->bytes, note->voters);
    else if (note->kind == QUORUM_RESTORE && news)
        restore(node, note->index, note->bytes);
    else if (note->kind == QUORUM_WANT_SNAPSHOT)
        take_snapshot(node);
    else if (note->kind == QUORUM_LEADER)
        on_controller(node, note->peer);
    else if (note->kind == QUORUM_WARNING)
        node_report(node, 0, NULL, note->problem);
    else if (note->kind == QUORUM_FAILURE)
        node_fail(node, note->problem);
}
