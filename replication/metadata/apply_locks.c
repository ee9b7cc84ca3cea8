/* The commands that take and release locks, and what becomes of a mount's locks when its node goes.
 *
 * A node that is fenced, or stops for a restart, leaves every queue but keeps what it holds: its
 * grace begins. That is over when it is live again with the same mount, or when the controller ends
 * it. A mount that has ended gets none. */
#include "replication/metadata/apply_handlers.h"
#include "replication/metadata/lock_table.h"

enum refusal apply_lock(struct apply_step *step)
{
    const struct command *command = step->command;
    struct metadata *metadata = step->metadata;
    struct lock_holder holder = lock_holder_of(command);
    enum lock_mode held = lock_table_held(lock_table_find(metadata, command->file), holder);
    if (!command->client && !nodeset_has(metadata->live, command->origin) &&
        command->lock_mode >= held)
        return REFUSAL_OUTDATED;
    if (!lock_table_set(metadata, command->file, holder, command->lock_mode, command->queue,
                        command->share_holder))
        return command->share_holder == HOLDER_ROOT ? REFUSAL_LOCK_LIMIT : REFUSAL_LOCK_SHARE;
    step->change.lock = command->file;
    return REFUSAL_NONE;
}

/* Their fencing tokens rise, so that leaders refuse the batches that they wrote under the locks. */
static void release_locks(struct apply_step *step, nodeset nodes)
{
    if (!nodes)
        return;
    lock_table_drop(step->metadata, nodes);
    NODESET_FOREACH(id, nodes & step->metadata->members) {
        step->metadata->nodes[id]->fencing_token += !step->command->format_1;
        step->metadata->nodes[id]->grace_index = 0;
    }
    step->change.every_lock = true;
}

enum refusal apply_end_grace(struct apply_step *step)
{
    const struct command *command = step->command;
    const struct meta_node *node = step->metadata->nodes[command->node];
    if (!node || !node->grace_index || node->grace_index != command->grace_index)
        return REFUSAL_OUTDATED;
    release_locks(step, nodeset_of(command->node));
    return REFUSAL_NONE;
}

/* The nodes whose mount a command that was not refused has shown to be gone. */
static nodeset ended_mounts(const struct apply_step *step)
{
    const struct command *command = step->command;
    if (command->type == COMMAND_REGISTER && !step->resumes_mount)
        return nodeset_of(command->origin);
    if (command->type == COMMAND_SET_NODE_STATE && command->state == NODE_STOPPED &&
        !command->restarting)
        return nodeset_of(command->node);
    return 0;
}

void apply_locks_follow_nodes(struct apply_step *step, nodeset was_live, nodeset was_kept)
{
    struct metadata *metadata = step->metadata;
    nodeset ended = ended_mounts(step) | (was_kept & ~(metadata->members & ~metadata->lost));
    nodeset left = was_live & ~metadata->live & ~ended;
    nodeset resumed = step->resumes_mount ? nodeset_of(step->command->origin) : 0;
    nodeset holders = left | resumed ? lock_table_stop_waiting(metadata, left | resumed) : 0;
    NODESET_FOREACH(id, left) {
        if (nodeset_has(holders, id) && metadata->nodes[id]->lock_grace_ms)
            metadata->nodes[id]->grace_index = metadata->index;
        else
            ended |= nodeset_of(id);
    }
    NODESET_FOREACH(id, metadata->live & ~was_live)
        metadata->nodes[id]->grace_index = 0;
    release_locks(step, ended);
    step->change.every_lock |= resumed || was_live != metadata->live;
}
