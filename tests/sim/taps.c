/* The linker sends the calls named in taps.flags through here, so the oracle sees every change to
 * every log as it happens, and the product needs no hooks. Nothing is altered on the way. */
#include <inttypes.h>

#include "replication/log/compaction.h"
#include "tests/sim/oracle.h"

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

static struct shadow *shadow_of(const struct log *log)
{
    const struct machine *machine = machine_entered();
    struct ledger *ledger = machine ? machine->world->oracle->ledgers : NULL;
    while (ledger && ledger->shadows[machine->id].log != log)
        ledger = ledger->next;
    return ledger ? &ledger->shadows[machine->id] : NULL;
}

static struct shadow *living_shadow_of(const struct log *log)
{
    struct shadow *shadow = shadow_of(log);
    return shadow && machine_alive(shadow->machine) ? shadow : NULL;
}

int __wrap_log_open(struct log_store *store, const char *name, uint32_t id,
                    const struct log_observer *observer, struct log **out, struct problem *problem)
{
    int rc = __real_log_open(store, name, id, observer, out, problem);
    const struct machine *machine = machine_entered();
    if (rc == 0 && machine && machine_alive(machine))
        shadow_open(&oracle_ledger(machine->world->oracle, id)->shadows[machine->id], *out);
    return rc;
}

void __wrap_log_close(struct log *log)
{
    struct shadow *shadow = shadow_of(log);
    if (shadow) {
        shadow->log = NULL;
        shadow->flushed = log_state(log)->flushed;
    }
    __real_log_close(log);
}

void __wrap_log_place(const struct log *log, struct batch *batch)
{
    __real_log_place(log, batch);
    struct shadow *shadow = living_shadow_of(log);
    if (shadow)
        shadow_place(shadow, epoch_cache_latest(log_epochs(log)));
}

int __wrap_log_append(struct log *log, const struct batch *batch, const uint8_t *payload)
{
    struct shadow *shadow = living_shadow_of(log);
    bool failed_before = log_state(log)->failure != 0;
    int rc = __real_log_append(log, batch, payload);
    if (!shadow || failed_before)
        return rc;

    bool alive = machine_alive(shadow->machine);
    shadow->machine->world->reached[PATH_APPEND_ENOSPC] += rc == -ENOSPC;
    REQUIRE(shadow->machine->world, rc != -EPROTO || shadow->damaged,
            "node %u is sent a batch that does not continue its log", shadow->machine->id);
    if (alive && (rc == -ENOSPC || rc == -EPROTO))
        return rc;
    if (batch->flags & BATCH_MERGED)
        shadow_append_merged(shadow, batch, alive && rc == 0);
    else
        shadow_append(shadow, batch, payload, alive && rc == 0);
    return rc;
}

void __wrap_log_commit(struct log *log, uint64_t hw)
{
    struct shadow *shadow = living_shadow_of(log);
    if (shadow)
        shadow_commit(shadow, MIN(hw, log_state(log)->leo));
    __real_log_commit(log, hw);
}

/* A cut that fails may have happened all the same. */
int __wrap_log_truncate(struct log *log, uint64_t offset, bool save)
{
    struct shadow *shadow = living_shadow_of(log);
    int rc = __real_log_truncate(log, offset, save);
    if (shadow && (log_state(log)->leo <= offset || log_state(log)->failure ||
                   !machine_alive(shadow->machine)))
        shadow_truncate(shadow, offset);
    if (shadow && log_state(log)->leo < offset)
        shadow_shed_removed(shadow, log_state(log)->leo);
    if (shadow && machine_alive(shadow->machine) && log_state(log)->leo < offset)
        shadow_fall_short(shadow, log_state(log)->leo);
    return rc;
}

int __wrap_log_clear_suspect(struct log *log)
{
    struct shadow *shadow = living_shadow_of(log);
    if (shadow)
        shadow->ledger->oracle->changed = true;
    return __real_log_clear_suspect(log);
}

void __wrap_log_remove_file(struct log *log, uint64_t file, bool keep)
{
    const struct shadow *shadow = living_shadow_of(log);
    if (shadow) {
        const struct file_truth *truth = oracle_file(shadow->ledger->oracle, file);
        REQUIRE(shadow->machine->world, !truth || truth->removed,
                "node %u deletes file %" PRIu64 ", which nobody removed", shadow->machine->id,
                file);
    }
    __real_log_remove_file(log, file, keep);
}

void __wrap_log_store_remove(struct log_store *store, const char *name, uint32_t id)
{
    const struct machine *machine = machine_entered();
    if (machine && machine_alive(machine))
        shadow_delete(&oracle_ledger(machine->world->oracle, id)->shadows[machine->id]);
    __real_log_store_remove(store, name, id);
}

static int count_repair(const struct log *log, enum path path, int rc)
{
    struct shadow *shadow = living_shadow_of(log);
    if (shadow && rc == 0)
        shadow->machine->world->reached[path]++;

    /* A disk that could not read an entry has now torn it in writing it again. */
    if (shadow && rc == -EIO && path == PATH_ENTRY_REPAIRED) {
        shadow->damaged = true;
        shadow->damaged_count = MAX(shadow->damaged_count, shadow->chain.count);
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
