#include "replication/replica/replica.h"

#include "replication/replica/delayed_fetch.h"
#include "replication/replica/delayed_watch.h"
#include "replication/replica/repair.h"

void replica_init(struct replica *replica, struct replica_manager *manager,
                  struct local_partition *local, const struct meta_partition *meta)
{
    *replica = (struct replica){.manager = manager,
                                .runtime = manager->runtime,
                                .local = local,
                                .partition = &local->partition};
    replica->replica_log.expected =
        meta->created_index <= manager->storage.applied &&
        leadership_slot(&meta->leadership, manager->runtime->host.self) >= 0;
    local->replica = replica;
}

void replica_free(struct replica *replica)
{
    const struct local_partition *local = replica->local;
    delayed_fetches_forget(replica, EVERY_PEER);
    delayed_watches_forget(replica, EVERY_PEER);
    buffer_free(&replica->description.manifest);
    repair_cancel_all(replica);
    replica_log_close(replica);
    if (local->removed && (local->has_replica || replica->stray_log) && !replica->runtime->closing)
        log_store_remove(replica->manager->store, local->name, local->partition.id);
}

void replica_on_removed(struct replica *replica)
{
    replica_log_cancel_work(replica);
    repair_cancel_all(replica);
}

void replica_on_committed_cut(struct replica *replica)
{
    repair_cancel_all(replica);
    replica->manager->observer->on_truncated(replica->local);
}

void replica_review_serving(struct replica *replica)
{
    const struct runtime *runtime = replica->runtime;
    partition_serve(replica->partition,
                    runtime->host.registered && runtime->phase < PHASE_FLUSHING &&
                        replica_log_healthy(replica) && !repair_pending(replica));
    replica->partition->damaged = replica->repair_tasks;
}

bool replica_readable(const struct replica *replica)
{
    return replica->partition->log && !replica->local->removed && !replica->replica_log.broken &&
           !replica->runtime->closing;
}
