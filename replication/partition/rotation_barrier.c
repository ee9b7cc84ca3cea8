#include <utlist.h>

#include "replication/partition/leader.h"

enum {
    /* A rotation takes milliseconds. If it takes longer, or too much piles up, batches are refused
     * instead: their producers then know that they are not stored, and send them again. */
    HOLD_MS_MAX = 1000,
    HELD_BYTES_MAX = 16 * MIB,
};

struct held_batch {
    struct held_batch *prev, *next;
    node_id from;
    struct message message; /* Its payload follows. */
};

/* Which files are due */

/* rotate.ms divides UTC into periods, and a file holds the records of one. */
static int64_t period_end_ms(const struct gate *gate, int64_t time_ms)
{
    int64_t period_ms = (int64_t)gate->rotate_ms;
    return (MAX(time_ms, 0) / period_ms + 1) * period_ms;
}

/* Times never fall along a log, so after one from a wrong clock no record tells its period. Such a
 * file is rotated when the present period ends. */
static bool is_misdated(const struct leader *leader, int64_t time_ms)
{
    return cluster_clock_is_future(&leader->partition->host->cluster_clock, time_ms);
}

static void await_period_end(struct leader *leader, int64_t time_ms)
{
    struct gate *gate = &leader->gate;
    if (!gate->rotate_ms)
        return;
    if (is_misdated(leader, time_ms))
        time_ms = partition_wall_ms(leader->partition);
    int64_t end_ms = period_end_ms(gate, time_ms);
    if (!gate->period_end_ms || end_ms < gate->period_end_ms)
        gate->period_end_ms = end_ms;
}

/* Whether a file that is not empty has no place for `size` more bytes. */
static bool is_due(const struct leader *leader, struct log_file_end end, size_t size)
{
    const struct gate *gate = &leader->gate;
    if (end.size == 0)
        return false;
    if (gate->rotate_bytes && end.size + size > gate->rotate_bytes)
        return true;
    return gate->rotate_ms &&
           partition_wall_ms(leader->partition) >= period_end_ms(gate, end.time_ms);
}

static void add_due(struct gate *gate, uint64_t file)
{
    buffer_append(&gate->due, &file, sizeof file);
}

/* Looks at every file: when the epoch begins, when the settings change, and once a period. */
static void survey(struct leader *leader, bool period_over)
{
    const struct partition *partition = leader->partition;
    const struct meta_partition *meta =
        metadata_partition(partition->host->metadata, partition->id);
    leader->gate.period_end_ms = 0;
    for (const struct meta_file *file = meta->files; file; file = file->by_name.next) {
        struct log_file_end end = log_file_end(partition->log, file->id);
        if (file->rotated || end.size == 0)
            continue;
        if (is_due(leader, end, 1) || (period_over && is_misdated(leader, end.time_ms)))
            add_due(&leader->gate, file->id);
        else
            await_period_end(leader, end.time_ms);
    }
}

void gate_update(struct leader *leader)
{
    struct gate *gate = &leader->gate;
    uint64_t rotate_bytes = partition_setting(leader->partition, SETTING_ROTATE_BYTES);
    uint64_t rotate_ms = partition_setting(leader->partition, SETTING_ROTATE_MS);
    if (rotate_bytes == gate->rotate_bytes && rotate_ms == gate->rotate_ms)
        return;

    gate->rotate_bytes = rotate_bytes;
    gate->rotate_ms = rotate_ms;
    gate->period_end_ms = 0;
    buffer_free(&gate->due);
    if (gate_enabled(gate))
        survey(leader, false);
}

void gate_on_append(struct leader *leader, const struct batch *batch)
{
    struct gate *gate = &leader->gate;
    if (batch->position < gate->rotate_bytes &&
        batch->position + batch->length >= gate->rotate_bytes)
        add_due(gate, batch->file);
    await_period_end(leader, batch->time_ms);
}

/* Shutting and opening */

static void shut(struct leader *leader, const struct meta_file *file, bool listed)
{
    leader->gate.file = file->id;
    leader->gate.lineage = file->lineage;
    leader->gate.listed = listed;
    leader->gate.shut_ms = partition_now(leader->partition);
}

/* Only the file that is shut has to wait for a controller that does not answer. */
static bool stalled(const struct leader *leader)
{
    uint64_t proposed_ms = leader->gate.proposed_ms;
    return proposed_ms && partition_now(leader->partition) >= proposed_ms + HOLD_MS_MAX;
}

bool gate_bars(struct leader *leader, const struct meta_file *file, size_t size)
{
    const struct gate *gate = &leader->gate;
    if (gate->file && file->lineage == gate->lineage)
        return true;
    if (!gate_enabled(gate) || gate->suspended || stalled(leader) ||
        !is_due(leader, log_file_end(leader->partition->log, file->id), size))
        return false;
    if (!gate->file)
        shut(leader, file, false);
    return true;
}

void gate_shut_next(struct leader *leader)
{
    struct gate *gate = &leader->gate;
    assert(!gate->file);
    while (gate->due.size && !gate->file) {
        uint64_t id;
        gate->due.size -= sizeof id;
        memcpy(&id, gate->due.data + gate->due.size, sizeof id);
        const struct meta_file *file = metadata_file(leader->partition->host->metadata, id);
        if (file && !file->rotated)
            shut(leader, file, true);
    }
    leader->partition->host->wake(leader->partition);
}

void gate_open(struct leader *leader)
{
    /* The list and the writers take turns, so that neither starves the other. */
    struct gate *gate = &leader->gate;
    gate->file = 0;
    if (!gate->listed && !gate->suspended)
        gate_shut_next(leader);
    leader->partition->host->wake(leader->partition);
}

void gate_suspend(struct leader *leader)
{
    add_due(&leader->gate, leader->gate.file);
    leader->gate.suspended = true;
    gate_open(leader);
}

/* Batches that wait */

static bool patient(const struct leader *leader)
{
    const struct gate *gate = &leader->gate;
    return !gate->file || partition_now(leader->partition) < gate->shut_ms + HOLD_MS_MAX;
}

static void hold(struct gate *gate, node_id from, const struct message *message)
{
    struct slice payload = message->payload;
    struct held_batch *held = memory_resize(NULL, sizeof *held + payload.size);
    *held = (struct held_batch){.from = from, .message = *message};
    if (payload.size)
        held->message.payload.data = memcpy(held + 1, payload.data, payload.size);
    DL_APPEND(gate->held, held);
    gate->held_bytes += sizeof *held + payload.size;
}

static void drop(struct gate *gate, struct held_batch *held)
{
    DL_DELETE(gate->held, held);
    gate->held_bytes -= sizeof *held + held->message.payload.size;
    free(held);
}

void gate_on_produce(struct leader *leader, node_id from, const struct message *message)
{
    struct gate *gate = &leader->gate;
    bool may_wait = gate->held_bytes < HELD_BYTES_MAX && patient(leader);
    if ((gate->held && may_wait) || !intake_on_produce(leader, from, message, may_wait))
        hold(gate, from, message);
}

void gate_forget(struct leader *leader, nodeset nodes)
{
    struct held_batch *held;
    struct held_batch *next;
    DL_FOREACH_SAFE(leader->gate.held, held, next) {
        if (nodeset_has(nodes, held->from))
            drop(&leader->gate, held);
    }
}

void gate_free(struct leader *leader)
{
    gate_forget(leader, ~(nodeset)0);
    buffer_free(&leader->gate.due);
}

/* Files that are still due from the last period go first, so that the list stays bounded. */
static uint64_t watch_period(struct leader *leader)
{
    struct gate *gate = &leader->gate;
    if (!gate->period_end_ms || gate->due.size)
        return NEVER;
    if (partition_wall_ms(leader->partition) >= gate->period_end_ms)
        survey(leader, true);
    return gate->period_end_ms ? partition_deadline(leader->partition, gate->period_end_ms) : NEVER;
}

uint64_t gate_step(struct leader *leader)
{
    struct gate *gate = &leader->gate;
    while (gate->held &&
           intake_on_produce(leader, gate->held->from, &gate->held->message, patient(leader)))
        drop(gate, gate->held);

    uint64_t period_deadline = watch_period(leader);
    return MIN(period_deadline, gate->held ? gate->shut_ms + HOLD_MS_MAX : NEVER);
}
