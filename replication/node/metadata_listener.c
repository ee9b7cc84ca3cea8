/* Applies what the quorum has committed: first to the metadata, then to the local partitions.
 *
 * The applied index is written down after a new log is made and before an old one is deleted. So
 * after a crash, whatever the metadata lists as of that index must be on the disk. */
#include "replication/node/metadata_listener.h"

#include "replication/client/appender_failure.h"
#include "replication/client/client_partition.h"
#include "replication/client/handles.h"
#include "replication/client/inotify/name_changes.h"
#include "replication/client/inotify/saved_events.h"
#include "replication/client/size_cache.h"
#include "replication/metadata/apply.h"
#include "replication/metadata/cursor_files.h"
#include "replication/metadata/membership.h"
#include "replication/metadata/snapshot.h"
#include "replication/metadata/view.h"
#include "replication/node/ended_producers.h"
#include "replication/node/heartbeats.h"
#include "replication/node/node.h"
#include "replication/node/node_partition.h"
#include "replication/replica/replica_log.h"

static void sync_all(struct node *node)
{
    for (struct meta_partition *meta = node->runtime.metadata->partitions; meta;
         meta = meta->by_id.next)
        node_partition_sync(node, meta);
}

static void sweep_all(struct node *node)
{
    for (struct local_partition *local = node->runtime.partitions; local; local = local->hh.next) {
        handles_switch_to_live(local->client);
        replica_log_sweep(local->replica);
        purgatory_wake_all(&local->partition);
        if (!local->removed && !metadata_partition(node->runtime.metadata, local->partition.id))
            node_partition_remove(local);
    }
    replica_manager_sweep(&node->replicas);
}

int metadata_listener_open_replicas(struct node *node, struct problem *problem)
{
    struct runtime *runtime = &node->runtime;
    bool current = runtime->client ? runtime->metadata->nodes[0] != NULL
                                   : runtime->metadata->index >= node->replicas.storage.applied;
    if (runtime->replicas_open || runtime->phase != PHASE_RUNNING || !current ||
        runtime_precedes_self(runtime))
        return 0;

    runtime->replicas_open = true;
    sync_all(node);
    if (runtime->failure.code) {
        *problem = runtime->failure;
        return problem->code;
    }
    storage_write_applied(&node->replicas.storage, runtime->metadata->index, false);
    if (runtime->options.lap && !node->replicas.storage.applied) {
        /* Its next start must find that it is no newcomer, as it may be the only voter by then. */
        storage_sync_applied(&node->replicas, runtime->metadata->index);
        node_post_to_quorum(node, &(struct quorum_event){.kind = QUORUM_ADMITTED});
    }
    sweep_all(node);
    log_store_tidy(node->replicas.store);
    size_cache_load(&node->client);
    if (spools_load(&node->client, problem) < 0) {
        runtime_fail(runtime, problem);
        return problem->code;
    }
    saved_writes_load(&node->client);
    saved_events_load(&node->client);
    runtime->again = true;
    return 0;
}

/* A cursor that follows the file's name has gained it, and its holder may have to take it again. */
static void follow_name(struct node *node, const struct meta_file *file)
{
    struct local_partition *local = local_partition_find(&node->runtime, file->partition->id);
    for (struct meta_cursor *each = file->partition->cursors; each; each = each->by_name.next) {
        if (!cursor_files_follows(each, file))
            continue;
        purgatory_wake_key(&local->partition, each->id);
        locks_on_change(&node->client, each->id);
    }
}

static void follow_change(struct node *node, struct change change)
{
    struct runtime *runtime = &node->runtime;
    const struct meta_partition *meta = metadata_partition(runtime->metadata, change.partition);
    if (change.every_partition)
        sync_all(node);
    else if (meta)
        node_partition_sync(node, meta);

    if (change.every_lock)
        locks_on_any_change(&node->client);
    else if (change.lock)
        locks_on_change(&node->client, change.lock);
    if (change.named_file)
        follow_name(node, metadata_file(runtime->metadata, change.named_file));

    storage_write_applied(&node->replicas.storage, runtime->metadata->index, false);

    /* Its files must be known after a power cut too, with nobody to ask. */
    if (meta && meta->settings.value[SETTING_ACKS] == ACKS_LOCAL)
        storage_sync_applied(&node->replicas, runtime->metadata->index);

    struct local_partition *local = local_partition_find(runtime, change.partition);
    if (local && !meta)
        node_partition_remove(local);
    else if (local && change.removed.id)
        node_partition_remove_file(local, &change.removed);
    else if (local && change.lock)
        purgatory_wake_key(&local->partition, change.lock);
}

/* `command` is NULL after a snapshot. */
static void after_applying(struct node *node, const struct command *command)
{
    struct runtime *runtime = &node->runtime;
    struct problem problem;
    members_on_applied(node);
    metadata_listener_open_replicas(node, &problem);
    if (!command || (command->type != COMMAND_MOVE_CURSOR && command->type != COMMAND_LOCK))
        runtime->names_index = MAX(runtime->names_index, runtime->metadata->index);
    runtime->behind_ms =
        runtime->metadata->index < runtime->highest_index ? runtime_now(runtime) : 0;
    proposals_on_applied(runtime, command);
    identity_check_on_applied(node);
    peers_review_soon(runtime);
}

static void refuse_format(struct node *node, int rc, const char *what)
{
    struct problem problem;
    problem_set(&problem, rc, "a metadata %s %s", what,
                rc == -EPROTONOSUPPORT ? "has an unknown format version" : "is malformed");
    problem_remedy(&problem, "run the same version of isrfs as the other nodes");
    runtime_fail(&node->runtime, &problem);
}

/* A node may be waiting in a metadata barrier for this command. A heartbeat now tells it that we
 * have applied it, and saves it the wait for the next. */
static void announce(struct node *node, const struct command *command)
{
    bool awaited = command_from_user(command->type) || command->type == COMMAND_ROTATE_FILE ||
                   (command->type == COMMAND_LOCK && !command->queue);
    nodeset waiting = awaited ? nodeset_of(command->origin) : 0;
    if (command->type == COMMAND_HAND_OVER || command->type == COMMAND_ELECT_RECOVERED ||
        command->type == COMMAND_FINISH_MOVE)
        waiting = node->runtime.metadata->live;
    NODESET_FOREACH(id, waiting & ~nodeset_of(node->runtime.host.self))
        heartbeats_send(node, id);
}

static void log_node_states(struct node *node, nodeset was_live)
{
    struct runtime *runtime = &node->runtime;
    NODESET_FOREACH(id, runtime->host.registered ? was_live ^ runtime->metadata->live : 0) {
        enum node_state state = runtime->metadata->nodes[id]->state;
        errors_notice(runtime, "node %u %s", metadata_number(runtime->metadata, id),
                      state == NODE_LIVE     ? "is up"
                      : state == NODE_FENCED ? "is fenced: it is gone, silent or stuck"
                                             : "has stopped");
    }
}

/* Logs the entries after `serial`, unless this node is only replaying them as it starts. They pass
 * the limit on the rate of other lines, or a flood of errors could hide them. No name can put a
 * tab into any other line. */
static void log_history(struct node *node, uint64_t serial)
{
    const struct metadata *metadata = node->runtime.metadata;
    const struct logger *logger = &node->runtime.options.logger;
    if (serial == metadata->history.last_serial ||
        metadata->index <= node->replicas.storage.applied)
        return;
    for (const struct history_entry *entry; (entry = history_after(&metadata->history, serial));
         serial = entry->serial) {
        struct buffer line = {0};
        buffer_format(&line, "history:\t");
        history_format(&line, metadata, entry);
        logger->write(logger->context, SEVERITY_NOTICE, (const char *)line.data);
        buffer_free(&line);
    }
}

/* A message about a partition makes its receiver wait only for the commands that concern that. */
static void note_concerned(struct runtime *runtime, const struct command *command,
                           struct change change)
{
    struct local_partition *local =
        local_partition_find(runtime, change.partition ? change.partition : command->partition);
    if (change.every_partition || change.every_lock || change.client ||
        (!local && command->type != COMMAND_LOCK))
        runtime->shared_index = runtime->metadata->index;
    else if (local)
        local->changed_index = runtime->metadata->index;
}

static void apply(struct node *node, uint64_t index, struct slice bytes, nodeset voters)
{
    struct runtime *runtime = &node->runtime;
    struct command command = {0};
    struct change change = {0};
    assert(index > runtime->metadata->index);
    nodeset was_live = runtime->metadata->live;
    uint64_t history_serial = runtime->metadata->history.last_serial;
    int rc = bytes.size ? command_decode(bytes, &command) : 0;
    if (rc < 0) {
        refuse_format(node, rc, "command");
        return;
    }

    if (bytes.size) {
        struct names_before before;
        name_changes_prepare(runtime->metadata, &command, &before);
        change = metadata_apply(runtime->metadata, index, &command);
        name_changes_on_command(&node->client, &command, &before);
    }
    if (voters)
        membership_set_voters(runtime->metadata, voters);
    runtime->metadata->index = index;
    note_concerned(runtime, &command, change);
    log_node_states(node, was_live);
    log_history(node, history_serial);
    if (runtime->replicas_open)
        follow_change(node, change);
    if (command.type == COMMAND_END_SESSION && change.result == CHANGE_DONE)
        ended_producers_forget(runtime, &command);
    if (bytes.size)
        announce(node, &command);
    after_applying(node, &command);
    if (bytes.size)
        gateway_on_applied(node, &command, &change);
    else if (voters) /* To a client, a vote is a part of a node's state. */
        gateway_on_applied(node, &(struct command){.type = COMMAND_SET_NODE_STATE},
                           &(struct change){.result = CHANGE_DONE});
}

/* Takes over `metadata`. */
static void replace(struct node *node, struct metadata *metadata)
{
    struct runtime *runtime = &node->runtime;
    struct metadata *old = runtime->metadata;
    runtime->host.metadata = runtime->metadata = metadata;
    runtime->shared_index = metadata->index;
    name_changes_on_snapshot(&node->client, old);
    log_history(node, old->history.last_serial);
    metadata_free(old);
    if (runtime->replicas_open) {
        follow_change(node, (struct change){.every_partition = true, .every_lock = true});
        sweep_all(node);
    }
}

static void restore(struct node *node, uint64_t index, struct slice bytes)
{
    struct metadata *metadata;
    int rc = snapshot_decode(bytes, &metadata);
    if (rc < 0) {
        refuse_format(node, rc, "snapshot");
        return;
    }

    metadata->index = index;
    replace(node, metadata);
    after_applying(node, NULL);
    gateway_on_applied(node, NULL, NULL);
}

/* A partition that a new view lacks may still exist, with this client's last right on it withdrawn.
 * So what its writers have not sent is saved, while the old view still names their files. */
static void fail_writers_outside(struct node *node, const struct metadata *view)
{
    struct problem problem;
    problem_set(&problem, -ESTALE,
                "the partition was removed, or this client lost its rights to it");
    for (struct local_partition *local = node->runtime.partitions; local; local = local->hh.next) {
        if (!local->removed && !metadata_partition(view, local->partition.id))
            appenders_fail(local->client, &problem);
    }
}

static int apply_update(struct node *node, struct view_update *update)
{
    struct runtime *runtime = &node->runtime;
    struct metadata *view = runtime->metadata;
    struct change change;
    struct names_before before;
    if (update->kind == UPDATE_COMMAND)
        name_changes_prepare(view, &update->command, &before);
    int rc = view_apply(&view, update, &change);
    if (view != runtime->metadata && rc == 0) {
        fail_writers_outside(node, view);
        replace(node, view);
    } else if (view != runtime->metadata) {
        metadata_free(view);
    } else {
        if (update->kind == UPDATE_COMMAND)
            name_changes_on_command(&node->client, &update->command, &before);
        runtime->shared_index = view->index;
        if (runtime->replicas_open)
            follow_change(node, change);
    }
    return rc;
}

int metadata_listener_on_update(struct node *node, struct slice bytes)
{
    struct view_update update;
    struct problem problem;
    if (view_decode(bytes, &update) < 0 ||
        (update.kind != UPDATE_SNAPSHOT && !node->runtime.metadata->nodes[0]))
        return -EPROTO;
    int rc = apply_update(node, &update);
    if (!node->runtime.metadata->nodes[0])
        return rc;
    session_on_update(node);
    members_on_applied(node);
    metadata_listener_open_replicas(node, &problem);
    proposals_on_applied(&node->runtime, NULL);
    return rc;
}

static void take_snapshot(struct node *node)
{
    struct buffer bytes = {0};
    snapshot_encode(node->runtime.metadata, &bytes);
    struct quorum_event event = {.kind = QUORUM_SNAPSHOT,
                                 .index = node->runtime.metadata->index,
                                 .bytes = buffer_slice(&bytes)};
    node_post_to_quorum(node, &event);
    buffer_free(&bytes);
}

static void on_controller(struct node *node, node_id controller)
{
    struct runtime *runtime = &node->runtime;
    if (controller == runtime->controller)
        return;
    runtime->controller = controller;
    if (controller)
        errors_notice(runtime, "node %u is the controller",
                      roster_number(&runtime->roster, controller));
    members_on_controller(node);
    proposals_resend(runtime);
    peers_review_soon(runtime);
    if (runtime_is_controller(runtime))
        local_partitions_wake_all(runtime);
}

void node_on_quorum(struct node *node, const struct quorum_event *event)
{
    struct runtime *runtime = &node->runtime;
    if (runtime_stopped(runtime))
        return;

    bool unapplied = event->index > runtime->metadata->index;
    if (event->kind == QUORUM_MESSAGE)
        outbox_send(runtime, event->peer,
                    &(struct message){.type = MESSAGE_RAFT, .payload = event->bytes});
    else if (event->kind == QUORUM_APPLY && unapplied)
        apply(node, event->index, event->bytes, event->voters);
    else if (event->kind == QUORUM_RESTORE && unapplied)
        restore(node, event->index, event->bytes);
    else if (event->kind == QUORUM_WANT_SNAPSHOT)
        take_snapshot(node);
    else if (event->kind == QUORUM_LEADER)
        on_controller(node, event->peer);
    else if (event->kind == QUORUM_WARNING)
        errors_add(runtime, 0, NULL, event->problem);
    else if (event->kind == QUORUM_FAILURE)
        runtime_fail(runtime, event->problem);
}
