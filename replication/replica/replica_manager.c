#include "replication/replica/replica_manager.h"

#include <string.h>

#include "replication/replica/replica.h"

void replica_manager_init(struct replica_manager *manager, struct runtime *runtime,
                          const struct storage *storage,
                          const struct replica_manager_options *options)
{
    *manager = (struct replica_manager){
        .runtime = runtime,
        .observer = options->observer,
        .storage = *storage,
        .space = {.warn_percent = options->disk_warn_percent},
        .scrub = {.period_ms = options->scrub_ms},
    };
    manager->store = log_store_new(&(struct log_store_options){
        .disk = runtime->options.disk,
        .workers = runtime->options.workers,
        .directory = storage->partitions_directory,
        .lost_directory = options->lost_directory,
        .descriptors_max = options->descriptors_max,
        .segment_entries = options->segment_entries,
        .flush_jobs = options->flush_jobs,
    });
}

void replica_manager_free(struct replica_manager *manager)
{
    disk_space_close(&manager->space);
    periodic_scrub_close(manager);
    log_store_free(manager->store);
    storage_sync_close(&manager->sync);
    storage_close(&manager->storage);
}

/* Only a power cut can leave records that are nowhere else, and release 1.0.0 had no ring. */
int replica_manager_open_ring(struct replica_manager *manager, uint64_t bytes,
                              struct problem *problem)
{
    const struct storage *storage = &manager->storage;
    struct log_ring_options options = {
        .directory = storage->directory,
        .bytes = bytes,
        .expected = storage->identity.rebooted && !storage->upgrading,
        .storage_id = storage->identity.storage_id,
    };
    int rc = log_store_open_ring(manager->store, &options, problem);
    if (rc == 0 && problem->code)
        errors_add(manager->runtime, 0, NULL, problem);
    return rc;
}

/* An id below the metadata's next one, and yet absent, is known to have been removed. */
static void sweep_log(void *context, const char *name, uint32_t id)
{
    struct replica_manager *manager = context;
    const struct local_partition *local = local_partition_lookup(manager->runtime, id);
    if (!local && id < manager->runtime->metadata->next_partition_id)
        log_store_remove(manager->store, name, id);
    if (local && !local->has_replica && !local->replica->stray_log &&
        strcmp(name, local->name) == 0)
        local->replica->stray_log = STRAY_LOG_FOUND;
}

void replica_manager_sweep(struct replica_manager *manager)
{
    log_store_list(manager->store, sweep_log, manager);
}
