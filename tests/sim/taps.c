/* The linker sends the calls named in taps.flags through here, so the oracle sees every change to
 * every log as it happens, and the product needs no hooks. Nothing is altered on the way. */
#include <inttypes.h>

#include "replication/log/compaction.h"
#include "replication/log/state.h"
#include "tests/sim/oracle.h"
#include "tests/sim/oracle_clients.h"
#include "tests/sim/replica_model.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names.
#define TAP(name) __typeof__(name) __real_##name, __wrap_##name

TAP(log_open);
TAP(log_close);
TAP(log_place);
TAP(log_append);
TAP(log_commit);
TAP(log_truncate);
TAP(log_clear_suspect);
TAP(log_remove_file);
TAP(log_store_remove);
TAP(log_repair_block);
TAP(log_repair_entry);
TAP(compaction_run);

static struct replica_model *replica_of(const struct log *log)
{
    const struct machine *machine = machine_entered();
    struct partition_model *partition =
        machine && !machine->client ? machine->world->oracle->partitions : NULL;
    while (partition && partition->replicas[machine->id].log != log)
        partition = partition->next;
    return partition ? &partition->replicas[machine->id] : NULL;
}

static struct replica_model *living_replica_of(const struct log *log)
{
    struct replica_model *replica = replica_of(log);
    return replica && machine_alive(replica->machine) ? replica : NULL;
}

int __wrap_log_open(struct log_store *store, const char *name, uint32_t id,
                    const struct log_observer *observer, struct log **out, struct problem *problem)
{
    int rc = __real_log_open(store, name, id, observer, out, problem);
    const struct machine *machine = machine_entered();
    if (rc == 0 && machine && machine_alive(machine))
        replica_model_open(&oracle_partition(machine->world->oracle, id)->replicas[machine->id],
                           *out);
    return rc;
}

void __wrap_log_close(struct log *log)
{
    struct replica_model *replica = replica_of(log);
    if (replica) {
        replica->log = NULL;
        replica->flushed = log_state(log)->flushed;
    }
    __real_log_close(log);
}

void __wrap_log_place(const struct log *log, struct batch *batch)
{
    __real_log_place(log, batch);
    struct replica_model *replica = living_replica_of(log);
    if (!replica)
        return;
    replica_model_place(replica, epoch_cache_latest(log_epochs(log)));
    oracle_clients_check_append(replica, batch->origin);
}

int __wrap_log_append(struct log *log, const struct batch *batch, const uint8_t *payload)
{
    struct replica_model *replica = living_replica_of(log);
    bool failed_before = log_state(log)->failure != 0;
    int rc = __real_log_append(log, batch, payload);
    if (!replica || failed_before)
        return rc;

    bool alive = machine_alive(replica->machine);
    replica->machine->world->reached[PATH_APPEND_ENOSPC] += rc == -ENOSPC;
    REQUIRE(replica->machine->world, rc != -EPROTO || replica->damaged,
            "node %u is sent a batch that does not continue its log", replica->machine->id);
    if (alive && (rc == -ENOSPC || rc == -EPROTO))
        return rc;
    if (batch->flags & BATCH_MERGED)
        replica_model_append_merged(replica, batch, alive && rc == 0);
    else
        replica_model_append(replica, batch, payload, alive && rc == 0);
    return rc;
}

void __wrap_log_commit(struct log *log, uint64_t hw)
{
    struct replica_model *replica = living_replica_of(log);
    if (replica)
        replica_model_commit(replica, MIN(hw, log_state(log)->leo));
    __real_log_commit(log, hw);
}

/* A cut that fails may have happened all the same. */
int __wrap_log_truncate(struct log *log, uint64_t offset, bool save)
{
    struct replica_model *replica = living_replica_of(log);
    int rc = __real_log_truncate(log, offset, save);
    if (replica && (log_state(log)->leo <= offset || log_state(log)->failure ||
                    !machine_alive(replica->machine)))
        replica_model_truncate(replica, offset);

    /* Where the host died in mid-call, LEO is only what a failed read has left in its memory. */
    if (replica && log_state(log)->leo < offset &&
        (machine_alive(replica->machine) || !log_state(log)->failure))
        replica_model_cut_removed(replica, log_state(log)->leo);
    if (replica && machine_alive(replica->machine) && log_state(log)->leo < offset)
        replica_model_came_back_short(replica, log_state(log)->leo);
    return rc;
}

int __wrap_log_clear_suspect(struct log *log)
{
    struct replica_model *replica = living_replica_of(log);
    if (replica)
        replica->partition->oracle->changed = true;
    return __real_log_clear_suspect(log);
}

void __wrap_log_remove_file(struct log *log, uint64_t file, bool keep)
{
    const struct replica_model *replica = living_replica_of(log);
    if (replica) {
        const struct file_model *model = oracle_file(replica->partition->oracle, file);
        REQUIRE(replica->machine->world, !model || model->removed,
                "node %u deletes file %" PRIu64 ", which nobody removed", replica->machine->id,
                file);
    }
    __real_log_remove_file(log, file, keep);
}

void __wrap_log_store_remove(struct log_store *store, const char *name, uint32_t id)
{
    const struct machine *machine = machine_entered();
    if (machine && machine_alive(machine))
        replica_model_delete(&oracle_partition(machine->world->oracle, id)->replicas[machine->id]);
    __real_log_store_remove(store, name, id);
}

static int count_repair(const struct log *log, enum path path, int rc)
{
    struct replica_model *replica = living_replica_of(log);
    if (replica && rc == 0)
        replica->machine->world->reached[path]++;

    /* A disk that could not read an entry has now torn it in writing it again. */
    if (replica && rc == -EIO && path == PATH_ENTRY_REPAIRED) {
        replica->damaged = true;
        replica->damaged_count = MAX(replica->damaged_count, replica->batches.count);
    }
    return rc;
}

int __wrap_log_repair_block(struct log *log, const struct damage *damage, struct slice bytes,
                            bool trusted)
{
    return count_repair(log, PATH_BLOCK_REPAIRED,
                        __real_log_repair_block(log, damage, bytes, trusted));
}

int __wrap_log_repair_entry(struct log *log, const struct batch *batch)
{
    return count_repair(log, PATH_ENTRY_REPAIRED, __real_log_repair_entry(log, batch));
}

int __wrap_compaction_run(struct compaction *compaction)
{
    int rc = __real_compaction_run(compaction);
    const struct machine *machine = machine_entered();
    if (machine && rc == 0)
        machine->world->reached[PATH_JOURNAL_MERGED]++;
    return rc;
}
// NOLINTEND(bugprone-reserved-identifier)
