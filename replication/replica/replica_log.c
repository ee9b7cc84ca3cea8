/* A log that may have lost records is suspect. It stays out of the protocol until the controller
 * has taken it out of the ISR and ELR. For all of that time a mark on the disk says so, and a crash
 * cannot make the node forget it. */
#include "replication/replica/replica_log.h"

#include <string.h>

#include "replication/log/state.h"
#include "replication/replica/repair.h"
#include "replication/replica/replica.h"

enum {
    OPEN_DELAY_MS_MIN = 50,
    OPEN_DELAY_MS_MAX = 10000,

    /* A log that has been flushed for this long gets a checkpoint. */
    CHECKPOINT_DELAY_MS = 3000,
};

static void on_log_change(void *context)
{
    struct replica *replica = context;
    local_partition_wake(replica->local);
}

static void on_log_problem(void *context, const struct problem *problem)
{
    struct replica *replica = context;
    errors_report(replica->local, 0, problem);
}

static const char *file_name(void *context, uint64_t file)
{
    const struct replica *replica = context;
    const struct meta_file *meta = metadata_file(replica->runtime->metadata, file);
    return meta ? meta->name : NULL;
}

static void delay_opening(struct replica *replica)
{
    struct replica_log *replica_log = &replica->replica_log;
    uint64_t now_ms = runtime_now(replica->runtime);
    if (now_ms > replica_log->open_ms + OPEN_DELAY_MS_MAX)
        replica_log->open_delay_ms = 0;
    replica_log->open_delay_ms =
        MIN(2 * replica_log->open_delay_ms + OPEN_DELAY_MS_MIN, OPEN_DELAY_MS_MAX);
    replica_log->open_ms = now_ms + replica_log->open_delay_ms;
}

void replica_log_mark_suspect(struct replica *replica)
{
    /* The mark may be left out after a reboot. Until the node is registered, the `rebooted` flag in
     * its identity already makes every log suspect that is not strict. */
    struct log *log = replica->partition->log;
    if (log && !log_state(log)->suspect &&
        (!replica->manager->storage.identity.rebooted || log_state(log)->strict))
        log_mark_suspect(log);
    replica->replica_log.suspicion = SUSPICION_UNREPORTED;
    local_partition_wake(replica->local);
}

void replica_log_break(struct replica *replica, const struct problem *problem)
{
    if (replica->replica_log.broken)
        return;
    errors_report(replica->local, 0, problem);
    replica->replica_log.broken = true;
    delay_opening(replica);
    replica_log_mark_suspect(replica);
}

/* A directory that never reached the disk cannot be told from one that was deleted. */
static void on_missing(struct replica *replica)
{
    const struct storage *storage = &replica->manager->storage;
    struct problem problem;
    problem_set(&problem, -EIO, "this node's replica is missing from %s%s",
                storage->partitions_directory,
                storage->identity.rebooted ? ", which is no fault if it was made just before the "
                                             "host went down"
                                           : "");
    problem_remedy(&problem, "it is copied again from the leader");
    errors_report(replica->local, 0, &problem);
    replica_log_mark_suspect(replica);
    replica->manager->observer->on_history_lost(replica->local);
}

int replica_log_open(struct replica *replica, struct problem *problem)
{
    struct replica_log *replica_log = &replica->replica_log;
    struct partition *partition = replica->partition;
    assert(replica->local->has_replica && !partition->log);
    struct log_observer observer = {replica, on_log_change, on_log_problem, file_name,
                                    replica_log->expected};
    struct log *log;
    int rc = log_open(replica->manager->store, replica->local->name, partition->id, &observer, &log,
                      problem);
    if (rc < 0) {
        if (rc != -EBUSY && rc != -EPROTONOSUPPORT)
            errors_report(replica->local, 0, problem);
        /* A former replica may still be on its way out. That casts no doubt on the new one. */
        if (!replica_log->broken && (replica_log->expected || rc != -EBUSY))
            replica_log_mark_suspect(replica);
        replica_log->broken = true;
        delay_opening(replica);
        return rc;
    }

    const struct log_state *state = log_state(log);
    partition->log = log;
    if (state->created && replica_log->expected)
        on_missing(replica);
    else if (state->suspect || (replica_log->broken && replica_log->expected))
        replica_log_mark_suspect(replica);

    replica_log->expected = true;
    replica_log->broken = false;
    replica_log->open_ms = runtime_now(replica->runtime);
    replica_log->strict = state->strict;
    replica->manager->observer->on_opened(replica->local);
    local_partition_wake(replica->local);
    return 0;
}

void replica_log_cancel_work(struct replica *replica)
{
    struct replica_log *replica_log = &replica->replica_log;
    if (replica_log->proposal.pending)
        call_interrupt(&replica_log->proposal);
    replica_log->flush_due_ms = replica_log->checkpoint_due_ms = 0;
}

void replica_log_close(struct replica *replica)
{
    replica_log_cancel_work(replica);
    partition_serve(replica->partition, false);
    if (replica->partition->log) {
        replica->manager->observer->on_closing(replica->local);
        log_close(replica->partition->log);
    }
    replica->partition->log = NULL;
}

void replica_log_remove_file(struct replica *replica, uint64_t file)
{
    if (replica->partition->log)
        log_remove_file(replica->partition->log, file,
                        replica->manager->observer->is_pinned(replica->local, file));
}

void replica_log_set_shown_hw(struct replica *replica, uint64_t shown_hw)
{
    assert(replica->partition->log);
    log_set_shown_hw(replica->partition->log, shown_hw);
}

void replica_log_sweep(struct replica *replica)
{
    const struct metadata *metadata = replica->runtime->metadata;
    struct log *log = replica->partition->log;
    struct buffer ids = {0};
    if (log)
        log_list_files(log, &ids);
    for (size_t at = 0; at < ids.size; at += sizeof(uint64_t)) {
        uint64_t file;
        memcpy(&file, ids.data + at, sizeof file);
        if (file < metadata->next_file_id && !metadata_file(metadata, file))
            replica_log_remove_file(replica, file);
    }
    buffer_free(&ids);
}

bool replica_log_healthy(const struct replica *replica)
{
    const struct log_state *state =
        replica->partition->log ? log_state(replica->partition->log) : NULL;
    return state && !state->failure && !state->suspect && !replica->replica_log.broken &&
           replica->replica_log.suspicion == SUSPICION_NONE;
}

void replica_log_clear_suspect(struct replica *replica)
{
    struct log *log = replica->partition->log;
    replica->replica_log.suspicion = SUSPICION_NONE;
    if (log && !replica->replica_log.broken && log_state(log)->suspect)
        log_clear_suspect(log);
}

static void on_proposal_end(struct call *call, int rc)
{
    struct replica *replica = CONTAINER_OF(call, struct replica, replica_log.proposal);
    if (replica->replica_log.suspicion == SUSPICION_PROPOSED && rc == 0)
        replica_log_clear_suspect(replica);
    else
        replica->replica_log.suspicion = SUSPICION_UNREPORTED;
    local_partition_wake(replica->local);
}

static void report_suspicion(struct replica *replica)
{
    struct replica_log *replica_log = &replica->replica_log;
    if (replica_log->suspicion != SUSPICION_UNREPORTED || replica_log->proposal.pending ||
        !replica->runtime->host.registered)
        return;

    struct command command = {.type = COMMAND_SUSPECT, .partition = replica->partition->id};
    replica_log->suspicion = SUSPICION_PROPOSED;
    proposals_submit(replica->runtime, &command,
                     call_begin(&replica_log->proposal, on_proposal_end));
}

static uint64_t reopen(struct replica *replica, uint64_t now_ms)
{
    struct replica_log *replica_log = &replica->replica_log;
    if (replica_log->suspicion != SUSPICION_NONE || replica->runtime->phase != PHASE_RUNNING)
        return NEVER;
    if (now_ms < replica_log->open_ms)
        return replica_log->open_ms;

    if (replica->partition->log) {
        replica->manager->observer->on_reopening(replica->local);
        repair_cancel_all(replica);
        replica_log_close(replica);
    }
    struct problem problem;
    if (replica_log_open(replica, &problem) < 0)
        return replica_log->open_ms;
    replica_log_sweep(replica);
    return NEVER;
}

/* A flush starts after half of flush.ms, which leaves it the other half to finish in. */
static uint64_t flush_in_time(struct replica *replica, const struct log_state *state,
                              uint64_t now_ms)
{
    struct replica_log *replica_log = &replica->replica_log;
    if (state->flush_target == state->leo) {
        replica_log->flush_due_ms = 0;
        return NEVER;
    }

    uint64_t flush_ms = partition_setting(replica->partition, SETTING_FLUSH_MS);
    uint64_t due_ms = now_ms + (state->strict ? 0 : flush_ms / 2);
    if (replica_log->flush_due_ms)
        due_ms = MIN(replica_log->flush_due_ms, due_ms);
    if (now_ms < due_ms)
        return replica_log->flush_due_ms = due_ms;

    replica_log->flush_due_ms = 0;
    log_flush(replica->partition->log);
    return NEVER;
}

static uint64_t checkpoint_when_idle(struct replica *replica, const struct log_state *state,
                                     uint64_t now_ms)
{
    struct replica_log *replica_log = &replica->replica_log;
    if (state->checkpointed || state->flushing || state->flushed < state->leo) {
        replica_log->checkpoint_due_ms = 0;
        return NEVER;
    }
    if (replica_log->checkpoint_due_ms && now_ms < replica_log->checkpoint_due_ms)
        return replica_log->checkpoint_due_ms;

    if (replica_log->checkpoint_due_ms)
        log_checkpoint(replica->partition->log);
    replica_log->checkpoint_due_ms = now_ms + CHECKPOINT_DELAY_MS;
    return replica_log->checkpoint_due_ms;
}

static uint64_t maintain(struct replica *replica, uint64_t now_ms)
{
    struct replica_log *replica_log = &replica->replica_log;
    const struct log_state *state = log_state(replica->partition->log);

    /* The strict mark must not change before the registration, which reads it to tell whether the
     * last run synced every record. */
    bool strict = partition_setting(replica->partition, SETTING_FLUSH_MS) == 0;
    if (strict != replica_log->strict && replica->runtime->host.registered) {
        replica_log->strict = strict;
        log_set_strict(replica->partition->log, strict);

        /* After a reboot, the mark counts only if the applied index on the disk is late enough to
         * know of this replica. Until then a reboot merely makes the log suspect. */
        const struct metadata *metadata = replica->runtime->metadata;
        const struct meta_partition *meta = metadata_partition(metadata, replica->partition->id);
        int slot = leadership_slot(&meta->leadership, replica->runtime->host.self);
        if (strict)
            storage_sync_applied(replica->manager,
                                 MAX(meta->created_index, meta->leadership.replica_epochs[slot]));
    }

    uint64_t flush_ms = flush_in_time(replica, state, now_ms);
    uint64_t checkpoint_ms = checkpoint_when_idle(replica, state, now_ms);
    return MIN(flush_ms, checkpoint_ms);
}

uint64_t replica_log_step(struct replica *replica)
{
    if (!replica->local->has_replica)
        return NEVER;

    int failure = replica->partition->log ? log_state(replica->partition->log)->failure : 0;
    if (failure && !replica->replica_log.broken) {
        struct problem problem;
        problem_set(&problem, failure, "this node's replica failed to write or sync: %s",
                    strerror(-failure));
        problem_remedy(&problem, "check the disk that holds %s; the replica rejoins by itself",
                       replica->manager->storage.directory);
        replica_log_break(replica, &problem);
    }

    /* A log that meets damage while it is being truncated marks itself as suspect. */
    if (replica->partition->log && log_state(replica->partition->log)->suspect &&
        !replica->replica_log.broken && replica->replica_log.suspicion == SUSPICION_NONE)
        replica_log_mark_suspect(replica);

    report_suspicion(replica);
    uint64_t now_ms = runtime_now(replica->runtime);
    return replica->replica_log.broken ? reopen(replica, now_ms) : maintain(replica, now_ms);
}
