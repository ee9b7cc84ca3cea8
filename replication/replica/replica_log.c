/* The upkeep of one replica's log: opening it, flushing it in time, and suspicion.
 *
 * A log that may have lost records stays out of the protocol until the controller has taken it out
 * of the ISR and ELR. The doubt is on the disk for all of that time. */
#include <string.h>

#include "replication/node/internal.h"

enum {
    OPEN_DELAY_MS_MIN = 50,
    OPEN_DELAY_MS_MAX = 10000,

    /* A log that has been flushed for this long gets a checkpoint. */
    CHECKPOINT_DELAY_MS = 3000,
};

static void on_log_change(void *context)
{
    local_wake(context);
}

static void on_log_problem(void *context, const struct problem *problem)
{
    errors_report(context, 0, problem);
}

static const char *file_name(void *context, uint64_t file)
{
    const struct local *local = context;
    const struct meta_file *meta = metadata_file(local->node->metadata, file);
    return meta ? meta->name : NULL;
}

static void delay_opening(struct local *local)
{
    struct replica_log *replica_log = &local->replica_log;
    uint64_t now_ms = node_now(local->node);
    if (now_ms > replica_log->open_ms + OPEN_DELAY_MS_MAX)
        replica_log->open_delay_ms = 0;
    replica_log->open_delay_ms =
        MIN(2 * replica_log->open_delay_ms + OPEN_DELAY_MS_MIN, OPEN_DELAY_MS_MAX);
    replica_log->open_ms = now_ms + replica_log->open_delay_ms;
}

void replica_log_suspect(struct local *local)
{
    /* Until a node that has rebooted is registered, all of its logs are durably in doubt, but for
     * the strict ones. */
    struct log *log = local->partition.log;
    if (log && !log_state(log)->suspect &&
        (!local->node->storage.identity.rebooted || log_state(log)->strict))
        log_mark_suspect(log);
    local->replica_log.suspicion = SUSPICION_UNTOLD;
    local_wake(local);
}

void replica_log_break(struct local *local, const struct problem *problem)
{
    if (local->replica_log.broken)
        return;
    errors_report(local, 0, problem);
    local->replica_log.broken = true;
    delay_opening(local);
    replica_log_suspect(local);
}

static void on_missing(struct local *local)
{
    struct problem problem;
    problem_set(&problem, -EIO, "this node's replica is missing from %s",
                local->node->storage.partitions_directory);
    problem_remedy(&problem, "it is copied again from the leader");
    errors_report(local, 0, &problem);
    replica_log_suspect(local);
    size_cache_lose(local);
}

int replica_log_open(struct local *local, struct problem *problem)
{
    struct replica_log *replica_log = &local->replica_log;
    struct partition *partition = &local->partition;
    struct log_observer observer = {local, on_log_change, on_log_problem, file_name,
                                    replica_log->expected};
    struct log *log;
    int rc = log_open(local->node->store, local->name, partition->id, &observer, &log, problem);
    if (rc < 0) {
        if (rc != -EBUSY && rc != -EPROTONOSUPPORT)
            errors_report(local, 0, problem);
        if (!replica_log->broken)
            replica_log_suspect(local);
        replica_log->broken = true;
        delay_opening(local);
        return rc;
    }

    const struct log_state *state = log_state(log);
    partition->log = log;
    if (state->created && replica_log->expected)
        on_missing(local);
    else if (state->suspect || replica_log->broken)
        replica_log_suspect(local);

    replica_log->expected = true;
    replica_log->broken = false;
    replica_log->open_ms = node_now(local->node);
    replica_log->strict = state->strict;
    replica_log->flush_leo = state->flushed;
    size_cache_on_open(local);
    local_wake(local);
    return 0;
}

static void set_overdue(struct local *local, bool overdue)
{
    struct node *node = local->node;
    if (overdue == local->replica_log.overdue)
        return;
    local->replica_log.overdue = overdue;
    node->overdue_flushes += overdue ? 1 : (uint32_t)-1;
    node->heartbeat_ms = 0;
    node->again = true;

    if (overdue) {
        struct problem problem;
        problem_set(&problem, -EIO,
                    "a flush has taken longer than replica.lag.time.max.ms, so this "
                    "node steps aside until it ends");
        problem_remedy(&problem, "check the disk that holds %s", node->storage.directory);
        errors_report(local, 0, &problem);
    }
}

void replica_log_rest(struct local *local)
{
    struct replica_log *replica_log = &local->replica_log;
    if (replica_log->proposing)
        node_interrupt(&replica_log->proposal);
    replica_log->flush_due_ms = replica_log->checkpoint_due_ms = replica_log->flush_seen_ms = 0;
    set_overdue(local, false);
}

void replica_log_close(struct local *local)
{
    replica_log_rest(local);
    partition_serve(&local->partition, false);
    if (local->partition.log) {
        size_cache_on_close(local);
        log_close(local->partition.log);
    }
    local->partition.log = NULL;
}

void replica_log_sweep(struct local *local)
{
    const struct metadata *metadata = local->node->metadata;
    struct log *log = local->partition.log;
    struct buffer ids = {0};
    if (log)
        log_list_files(log, &ids);
    for (size_t at = 0; at < ids.size; at += sizeof(uint64_t)) {
        uint64_t file;
        memcpy(&file, ids.data + at, sizeof file);
        if (file < metadata->next_file_id && !metadata_file(metadata, file))
            log_remove_file(log, file, handles_hold(local, file));
    }
    buffer_free(&ids);
}

bool replica_log_sound(const struct local *local)
{
    const struct log_state *state = local->partition.log ? log_state(local->partition.log) : NULL;
    return state && !state->failure && !state->suspect && !local->replica_log.broken &&
           local->replica_log.suspicion == SUSPICION_NONE;
}

void replica_log_on_told(struct local *local)
{
    struct log *log = local->partition.log;
    local->replica_log.suspicion = SUSPICION_NONE;
    if (log && !local->replica_log.broken && log_state(log)->suspect)
        log_clear_suspect(log);
}

static void on_proposal_end(struct call *call, int rc)
{
    struct local *local = CONTAINER_OF(call, struct local, replica_log.proposal);
    local->replica_log.proposing = false;
    if (local->replica_log.suspicion == SUSPICION_PROPOSED && rc == 0)
        replica_log_on_told(local);
    else
        local->replica_log.suspicion = SUSPICION_UNTOLD;
    local_wake(local);
}

static void tell_suspicion(struct local *local)
{
    struct replica_log *replica_log = &local->replica_log;
    if (replica_log->suspicion != SUSPICION_UNTOLD || replica_log->proposing ||
        !local->node->host.registered)
        return;

    struct command command = {.type = COMMAND_SUSPECT, .partition = local->partition.id};
    replica_log->suspicion = SUSPICION_PROPOSED;
    replica_log->proposing = true;
    replica_log->proposal = (struct call){.done = on_proposal_end};
    proposals_submit(local->node, &command, &replica_log->proposal);
}

static uint64_t reopen(struct local *local, uint64_t now_ms)
{
    struct replica_log *replica_log = &local->replica_log;
    if (replica_log->suspicion != SUSPICION_NONE || local->node->phase != PHASE_RUNNING)
        return NEVER;
    if (now_ms < replica_log->open_ms)
        return replica_log->open_ms;

    if (local->partition.log) {
        uint64_t hw = log_state(local->partition.log)->hw;
        local->size_cache.unknown_until = MAX(local->size_cache.unknown_until, hw);
        handles_lose_removed(local);
        repair_forget(local);
        replica_log_close(local);
    }
    struct problem problem;
    if (replica_log_open(local, &problem) < 0)
        return replica_log->open_ms;
    replica_log_sweep(local);
    return NEVER;
}

static uint64_t watch_flush(struct local *local, const struct log_state *state, uint64_t now_ms)
{
    struct replica_log *replica_log = &local->replica_log;
    if (!state->flushing) {
        replica_log->flush_seen_ms = 0;
    } else if (!replica_log->flush_seen_ms || replica_log->flush_count != state->flush_count) {
        replica_log->flush_seen_ms = now_ms;
        replica_log->flush_count = state->flush_count;
    }

    /* The whole node steps aside, so one partition's short lag limit is not enough. */
    uint64_t lag_max_ms = partition_setting(&local->partition, SETTING_LAG_TIME_MAX_MS);
    uint64_t limit_ms =
        replica_log->flush_seen_ms + MAX(lag_max_ms, local->node->options.timeout_ms);
    set_overdue(local, state->flushing && now_ms > limit_ms);
    return state->flushing && !replica_log->overdue ? limit_ms + 1 : NEVER;
}

/* A flush starts after half of flush.ms, which leaves it the other half to finish in. */
static uint64_t flush_in_time(struct local *local, const struct log_state *state, uint64_t now_ms)
{
    struct replica_log *replica_log = &local->replica_log;
    if (state->flushed == state->leo) {
        replica_log->flush_leo = state->leo;
        replica_log->flush_due_ms = 0;
        return NEVER;
    }

    uint64_t flush_ms = partition_setting(&local->partition, SETTING_FLUSH_MS);
    uint64_t due_ms = now_ms + (state->strict ? 0 : flush_ms / 2);
    if (state->leo != replica_log->flush_leo || !state->flushing)
        replica_log->flush_due_ms =
            replica_log->flush_due_ms ? MIN(replica_log->flush_due_ms, due_ms) : due_ms;
    if (!replica_log->flush_due_ms || state->flushing)
        return NEVER;
    if (now_ms < replica_log->flush_due_ms)
        return replica_log->flush_due_ms;

    replica_log->flush_leo = state->leo;
    replica_log->flush_due_ms = 0;
    log_flush(local->partition.log);
    return NEVER;
}

static uint64_t checkpoint_when_idle(struct local *local, const struct log_state *state,
                                     uint64_t now_ms)
{
    struct replica_log *replica_log = &local->replica_log;
    if (state->checkpointed || state->flushing || state->flushed < state->leo) {
        replica_log->checkpoint_due_ms = 0;
        return NEVER;
    }
    if (replica_log->checkpoint_due_ms && now_ms < replica_log->checkpoint_due_ms)
        return replica_log->checkpoint_due_ms;

    if (replica_log->checkpoint_due_ms)
        log_checkpoint(local->partition.log);
    replica_log->checkpoint_due_ms = now_ms + CHECKPOINT_DELAY_MS;
    return replica_log->checkpoint_due_ms;
}

static uint64_t maintain(struct local *local, uint64_t now_ms)
{
    struct replica_log *replica_log = &local->replica_log;
    const struct log_state *state = log_state(local->partition.log);

    /* Before the registration, the strict mark is evidence about the last run. */
    bool strict = partition_setting(&local->partition, SETTING_FLUSH_MS) == 0;
    if (strict != replica_log->strict && local->node->host.registered) {
        replica_log->strict = strict;
        log_set_strict(local->partition.log, strict);

        /* The mark helps only a registration that knows of the replica. If this fails, a reboot
         * merely makes the log suspect. */
        struct storage *storage = &local->node->storage;
        const struct metadata *metadata = local->node->metadata;
        const struct meta_partition *meta = metadata_partition(metadata, local->partition.id);
        int slot = leadership_slot(&meta->leadership, local->node->host.self);
        if (strict &&
            storage->synced < MAX(meta->created_index, meta->leadership.replica_epochs[slot]))
            storage_write_applied(storage, metadata->index, true);
    }

    uint64_t flushing = flush_in_time(local, state, now_ms);
    uint64_t checkpointing = checkpoint_when_idle(local, state, now_ms);
    uint64_t watching = watch_flush(local, state, now_ms);
    return MIN(MIN(flushing, checkpointing), watching);
}

uint64_t replica_log_step(struct local *local)
{
    if (!local->replica)
        return NEVER;

    int failure = local->partition.log ? log_state(local->partition.log)->failure : 0;
    if (failure && !local->replica_log.broken) {
        struct problem problem;
        problem_set(&problem, failure, "this node's replica failed to write or sync: %s",
                    strerror(-failure));
        problem_remedy(&problem, "check the disk that holds %s; the replica rejoins by itself",
                       local->node->storage.directory);
        replica_log_break(local, &problem);
    }

    /* A log that meets damage while it is being cut marks itself. */
    if (local->partition.log && log_state(local->partition.log)->suspect &&
        !local->replica_log.broken && local->replica_log.suspicion == SUSPICION_NONE)
        replica_log_suspect(local);

    tell_suspicion(local);
    uint64_t now_ms = node_now(local->node);
    return local->replica_log.broken ? reopen(local, now_ms) : maintain(local, now_ms);
}
