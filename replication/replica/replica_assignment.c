/* After a power cut a node applies old commands again, and may pass one that dropped a replica
 * which it has been given back since. So nothing is deleted until this start is registered: by then
 * the metadata is newer than anything on the disk. */
#include "replication/replica/replica_assignment.h"

#include "replication/replica/repair.h"
#include "replication/replica/replica.h"

enum { SYNC_RECHECK_MS = 20 };

static void start_replica(struct replica *replica)
{
    /* One that was about to be deleted is not recovered, since that may sync on the loop. */
    if (replica->stray_log == STRAY_LOG_FOUND && replica->replica_log.dropped_index)
        log_store_remove(replica->manager->store, replica->local->name, replica->partition->id);
    replica->local->has_replica = true;
    replica->stray_log = STRAY_LOG_NONE;
    struct problem problem;
    if (replica_log_open(replica, &problem) == -EPROTONOSUPPORT)
        runtime_fail(replica->runtime, &problem);
    replica_log_sweep(replica);

    /* While it had no replica, this node showed readers the leader's sizes, and stored none of
     * them. */
    if (nodeset_has(replica->partition->leadership.adding, replica->runtime->host.self))
        replica->manager->observer->on_history_lost(replica->local);
}

static void stop_replica(struct replica *replica)
{
    repair_cancel_all(replica);
    replica_log_close(replica);
    replica->replica_log = (struct replica_log){0};
    replica->manager->observer->on_dropped(replica->local);
    replica->local->has_replica = false;
    replica->stray_log = STRAY_LOG_FOUND;

    /* The next command may give it back before the next step. */
    const struct runtime *runtime = replica->runtime;
    if (runtime->host.registered &&
        nodeset_has(replica->partition->leadership.dropped, runtime->host.self))
        replica->replica_log.dropped_index = runtime->metadata->index;
}

void replica_assignment_review(struct replica *replica)
{
    bool assigned =
        leadership_slot(&replica->partition->leadership, replica->runtime->host.self) >= 0;
    if (assigned && !replica->local->has_replica)
        start_replica(replica);
    else if (!assigned && replica->local->has_replica)
        stop_replica(replica);
}

static void keep_stray_log(struct replica *replica)
{
    struct problem problem;
    problem_set(&problem, -EEXIST,
                "this node's former replica is kept in %s, because it may hold records that the "
                "present ones lack",
                replica->manager->storage.partitions_directory);
    problem_remedy(&problem, "look at it with 'isrfs dump', and then delete it");
    errors_report(replica->local, 0, &problem);
    replica->stray_log = STRAY_LOG_KEPT;
}

uint64_t replica_assignment_step(struct replica *replica)
{
    struct replica_manager *manager = replica->manager;
    if (replica->stray_log != STRAY_LOG_FOUND || !manager->runtime->host.registered)
        return NEVER;
    if (!nodeset_has(replica->partition->leadership.dropped, manager->runtime->host.self)) {
        keep_stray_log(replica);
        return NEVER;
    }

    /* The applied index is synced first, so that the next start does not expect this log. If that
     * fails, it may wrongly report the replica as missing. */
    uint64_t *dropped_index = &replica->replica_log.dropped_index;
    if (!*dropped_index)
        *dropped_index = manager->runtime->metadata->index;
    if (!storage_sync_applied(manager, *dropped_index))
        return runtime_now(manager->runtime) + SYNC_RECHECK_MS;
    assert(!replica->local->has_replica && !replica->partition->log);
    log_store_remove(manager->store, replica->local->name, replica->partition->id);
    replica->stray_log = STRAY_LOG_NONE;
    errors_notice(manager->runtime, "%s: the replica has moved away, and is deleted here",
                  replica->local->name);
    return NEVER;
}
