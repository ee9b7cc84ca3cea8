/* A node takes up a replica, gives it up, and deletes what is left.
 *
 * After a power cut a node applies old commands again, and may pass one that dropped a replica
 * which it has been given back since. So nothing is deleted until this start is registered: by then
 * the metadata is newer than anything on the disk. */
#include "replication/replica/replica_assignment.h"

#include "replication/replica/repair.h"
#include "replication/replica/replica.h"

static void take_up(struct replica *replica)
{
    replica->local->has_replica = true;
    replica->leftover = LEFTOVER_NONE;
    struct problem problem;
    if (replica_log_open(replica, &problem) == -EPROTONOSUPPORT)
        runtime_fail(replica->runtime, &problem);
    replica_log_sweep(replica);

    /* Without a replica it has shown the leader's sizes, and kept no record of them. */
    if (nodeset_has(replica->partition->leadership.adding, replica->runtime->host.self))
        replica->manager->observer->on_history_lost(replica->local);
}

static void give_up(struct replica *replica)
{
    repair_forget(replica);
    replica_log_close(replica);
    replica->replica_log = (struct replica_log){0};
    replica->manager->observer->on_dropped(replica->local);
    replica->local->has_replica = false;
    replica->leftover = LEFTOVER_FOUND;
}

void replica_assignment_review(struct replica *replica)
{
    bool assigned =
        leadership_slot(&replica->partition->leadership, replica->runtime->host.self) >= 0;
    if (assigned && !replica->local->has_replica)
        take_up(replica);
    else if (!assigned && replica->local->has_replica)
        give_up(replica);
}

static void keep(struct replica *replica)
{
    struct problem problem;
    problem_set(&problem, -EEXIST,
                "this node's former replica is kept in %s, because it may hold records that the "
                "present ones lack",
                replica->manager->storage.partitions_directory);
    problem_remedy(&problem, "look at it with 'isrfs dump', and then delete it");
    errors_report(replica->local, 0, &problem);
    replica->leftover = LEFTOVER_KEPT;
}

uint64_t replica_assignment_step(struct replica *replica)
{
    struct replica_manager *manager = replica->manager;
    if (replica->leftover != LEFTOVER_FOUND || !manager->runtime->host.registered)
        return NEVER;
    if (!nodeset_has(replica->partition->leadership.dropped, manager->runtime->host.self)) {
        keep(replica);
        return NEVER;
    }

    /* If this fails, the next start may report the replica as missing before it learns better. */
    if (manager->storage.synced < manager->runtime->metadata->index)
        storage_write_applied(&manager->storage, manager->runtime->metadata->index, true);
    log_store_remove(manager->store, replica->local->name, replica->partition->id);
    replica->leftover = LEFTOVER_NONE;
    errors_notice(manager->runtime, "%s: the replica has moved away, and is deleted here",
                  replica->local->name);
    return NEVER;
}
