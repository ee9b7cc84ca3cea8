/* A node takes up a replica, gives it up, and deletes what is left.
 *
 * After a power cut a node applies old commands again, and may pass one that dropped a replica
 * which it has been given back since. So nothing is deleted until this start is registered: by then
 * the metadata is newer than anything on the disk. */
#include "replication/node/internal.h"

static void take_up(struct local *local)
{
    local->replica = true;
    local->leftover = LEFTOVER_NONE;
    struct problem problem;
    if (replica_log_open(local, &problem) == -EPROTONOSUPPORT)
        node_fail(local->node, &problem);
    replica_log_sweep(local);

    /* Without a replica it has shown the leader's sizes, and kept no record of them. */
    if (nodeset_has(local->partition.leadership.adding, local->node->host.self))
        size_cache_lose(local);
}

static void give_up(struct local *local)
{
    handles_lose_removed(local);
    repair_forget(local);
    replica_log_close(local);
    local->replica_log = (struct replica_log){0};

    /* Its own log may have shown more than a leader last told it. */
    size_cache_forget_all(local);
    local->replica = false;
    local->leftover = LEFTOVER_FOUND;
}

void replica_assignment_review(struct local *local)
{
    bool assigned = leadership_slot(&local->partition.leadership, local->node->host.self) >= 0;
    if (assigned && !local->replica)
        take_up(local);
    else if (!assigned && local->replica)
        give_up(local);
}

static void keep(struct local *local)
{
    struct problem problem;
    problem_set(&problem, -EEXIST,
                "this node's former replica is kept in %s, because it may hold records that the "
                "present ones lack",
                local->node->storage.partitions_directory);
    problem_remedy(&problem, "look at it with 'isrfs dump', and then delete it");
    errors_report(local, 0, &problem);
    local->leftover = LEFTOVER_KEPT;
}

uint64_t replica_assignment_step(struct local *local)
{
    struct node *node = local->node;
    if (local->leftover != LEFTOVER_FOUND || !node->host.registered)
        return NEVER;
    if (!nodeset_has(local->partition.leadership.dropped, node->host.self)) {
        keep(local);
        return NEVER;
    }

    /* If this fails, the next start may report the replica as missing before it learns better. */
    if (node->storage.synced < node->metadata->index)
        storage_write_applied(&node->storage, node->metadata->index, true);
    log_store_remove(node->store, local->name, local->partition.id);
    local->leftover = LEFTOVER_NONE;
    errors_notice(node, "%s: the replica has moved away, and is deleted here", local->name);
    return NEVER;
}
