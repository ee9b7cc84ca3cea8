#include "replication/replica/storage_sync.h"

#include "replication/replica/replica.h"

/* It owns all that it uses, because it may outlive the node. */
struct storage_job {
    struct job job;
    struct replica_manager *manager; /* NULL once that has closed. */
    struct storage storage; /* A copy, with no descriptor. */
    uint64_t index; /* 0 if the applied index is not to be synced. */
    bool saves_identity;
    struct problem problem;
};

static void begin(struct replica_manager *manager);

static void run(struct job *base)
{
    struct storage_job *job = CONTAINER_OF(base, struct storage_job, job);
    if (job->index)
        storage_flush_applied(&job->storage);
    if (job->saves_identity)
        storage_save(&job->storage, &job->problem);
}

static void end(struct replica_manager *manager, const struct storage_job *job)
{
    manager->sync.job = NULL;
    manager->sync.tried_index = MAX(manager->sync.tried_index, job->index);
    manager->storage.identity.revision = job->storage.identity.revision;
    manager->storage.identity_file.stale_copy = job->storage.identity_file.stale_copy;
    if (job->problem.code)
        errors_add(manager->runtime, 0, NULL, &job->problem);
    manager->runtime->again = true;
    begin(manager);
}

static void on_done(struct job *base)
{
    struct storage_job *job = CONTAINER_OF(base, struct storage_job, job);
    if (job->manager)
        end(job->manager, job);
    storage_close(&job->storage);
    free(job);
}

static void begin(struct replica_manager *manager)
{
    struct storage_sync *sync = &manager->sync;
    bool behind = sync->tried_index < sync->wanted_index;
    if (sync->job || !(behind || sync->identity_wanted))
        return;

    sync->job = memory_zeroed(sizeof *sync->job);
    *sync->job = (struct storage_job){
        .job = {.run = run, .done = on_done, .urgent = true},
        .manager = manager,
        .storage = storage_copy(&manager->storage),
        .index = behind ? manager->runtime->metadata->index : 0,
        .saves_identity = sync->identity_wanted,
    };
    sync->identity_wanted = false;

    /* Its last write may have failed. */
    if (behind)
        storage_write_applied(&manager->storage, sync->job->index, false);
    manager->runtime->options.workers->submit(manager->runtime->options.workers, &sync->job->job);
}

bool storage_sync_applied(struct replica_manager *manager, uint64_t index)
{
    assert(index <= manager->runtime->metadata->index);
    manager->sync.wanted_index = MAX(manager->sync.wanted_index, index);
    begin(manager);
    return manager->sync.tried_index >= index;
}

void storage_sync_identity(struct replica_manager *manager)
{
    manager->sync.identity_wanted = true;
    begin(manager);
}

void storage_sync_close(struct storage_sync *sync)
{
    if (sync->job)
        sync->job->manager = NULL;
}
