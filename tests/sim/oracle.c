#include "tests/sim/oracle.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

struct oracle *oracle_new(struct world *world)
{
    struct oracle *oracle = memory_zeroed(sizeof *oracle);
    oracle->world = world;
    oracle->metadata = metadata_new(&world->cluster);
    return oracle;
}

static void free_ledger(struct ledger *ledger)
{
    struct record *record = ledger->records;
    HASH_CLEAR(hh, ledger->records);
    for (struct record *next; record; record = next) {
        next = record->hh.next;
        free((void *)record->payload.data);
        free(record);
    }
    for (node_id id = 1; id <= MACHINES_MAX; id++)
        free(ledger->shadows[id].chain.records);
    free(ledger->history.records);
    buffer_free(&ledger->reigns);
    free(ledger->name);
    free(ledger);
}

void oracle_free(struct oracle *oracle)
{
    struct ledger *ledger, *next_ledger;
    LL_FOREACH_SAFE(oracle->ledgers, ledger, next_ledger)
        free_ledger(ledger);

    struct file_truth *file = oracle->files;
    HASH_CLEAR(hh, oracle->files);
    for (struct file_truth *next; file; file = next) {
        next = file->hh.next;
        buffer_free(&file->content);
        free(file->committed.records);
        free(file);
    }
    metadata_free(oracle->metadata);
    buffer_free(&oracle->entries);
    buffer_free(&oracle->fragments);
    buffer_free(&oracle->bearers);
    free(oracle);
}

struct ledger *oracle_ledger(const struct oracle *oracle, uint32_t partition)
{
    struct ledger *ledger;
    LL_SEARCH_SCALAR(oracle->ledgers, ledger, id, partition);
    return ledger;
}

struct file_truth *oracle_file(const struct oracle *oracle, uint64_t file)
{
    struct file_truth *truth;
    HASH_FIND(hh, oracle->files, &file, sizeof file, truth);
    return truth;
}

void chain_push(struct chain *chain, struct record *record)
{
    if (chain->count == chain->capacity) {
        chain->capacity = MAX(2 * chain->capacity, 32);
        chain->records = memory_resize(chain->records, chain->capacity * sizeof(struct record *));
    }
    chain->records[chain->count++] = record;
}

void oracle_damage(struct oracle *oracle, node_id id, const char *name, size_t size)
{
    struct ledger *ledger;
    LL_FOREACH(oracle->ledgers, ledger) {
        if (strlen(ledger->name) == size && memcmp(ledger->name, name, size) == 0) {
            struct shadow *shadow = &ledger->shadows[id];
            shadow->damaged = true;
            shadow->damaged_count = MAX(shadow->damaged_count, shadow->chain.count);
        }
    }
}

/* A replica that lost records is suspect until the controller has heard from it: until its node has
 * registered again, and its log has dropped the mark. */
static bool is_suspect(struct shadow *shadow)
{
    const struct machine *machine = shadow->machine;
    if (shadow->bereft && shadow->log && !log_state(shadow->log)->suspect &&
        machine_registered_start(machine) >= shadow->bereft_start)
        shadow->bereft = false;
    return shadow->bereft || machine->wiped;
}

static void check_members(const struct oracle *oracle, struct ledger *ledger)
{
    NODESET_FOREACH(id, ledger->leadership.isr | ledger->leadership.elr) {
        struct shadow *shadow = &ledger->shadows[id];
        if (is_suspect(shadow))
            continue;
        size_t held = shadow_agreed(shadow);
        REQUIRE(oracle->world, held == ledger->history.count,
                "node %u is in the %s of %s without committed offset %" PRIu64, id,
                nodeset_has(ledger->leadership.isr, id) ? "ISR" : "ELR", ledger->name,
                ledger->history.records[held]->batch.base_offset);
    }
}

void oracle_check(struct oracle *oracle)
{
    if (!oracle->changed)
        return;
    oracle->changed = false;
    struct ledger *ledger;
    LL_FOREACH(oracle->ledgers, ledger) {
        if (!ledger->removed)
            check_members(oracle, ledger);
    }
}

bool oracle_in_sync(const struct ledger *ledger, nodeset replicas)
{
    if (ledger->leadership.isr != replicas)
        return false;
    NODESET_FOREACH(id, replicas) {
        const struct shadow *shadow = &ledger->shadows[id];
        if (!shadow->log || shadow->chain.count != ledger->history.count ||
            shadow->committed != ledger->history.count)
            return false;
    }
    return true;
}
