#include "tests/sim/read_checks.h"

#include <inttypes.h>
#include <string.h>

#include "tests/sim/rotation_chains.h"

uint64_t read_checks_floor(const struct file_model *file, node_id id)
{
    uint64_t floor = file->partition->oracle->world->calm ? file->content.size : file->shown[id];
    return MAX(floor, rotation_chains_floor(file, id));
}

/* A node whose disk takes no writes cannot write down what it shows. */
static bool is_unwritable(const struct file_model *file, const struct machine *machine)
{
    const struct log *log = machine->client ? NULL : file->partition->replicas[machine->id].log;
    return machine->disk->fault_count > machine->faults_at_start &&
           (!log || log_state(log)->failure);
}

void read_checks_size(struct file_model *file, node_id id, uint64_t floor, uint64_t size)
{
    const struct world *world = file->partition->oracle->world;
    REQUIRE(world, size <= file->longest,
            "node %u shows %" PRIu64 " bytes of file %" PRIu64 ", more than were committed", id,
            size, file->id);
    REQUIRE(world, file->removed || size >= MIN(floor, file->taken_back_from),
            "node %u shows %" PRIu64 " bytes of file %" PRIu64 " after %" PRIu64 " were seen", id,
            size, file->id, floor);
    file->shown[id] = MAX(file->shown[id], size);
    if (!is_unwritable(file, world->machines[id]))
        file->recorded[id] = MAX(file->recorded[id], size);
}

/* How many of these bytes some batch that was once committed has at that position. */
static size_t match_any_batch(const struct file_model *file, uint64_t position, struct slice bytes)
{
    size_t longest = 0;
    for (size_t i = 0; i < file->committed.count; i++) {
        const struct stored_batch *stored = file->committed.items[i];
        uint64_t skip = position - stored->batch.position;
        if (position < stored->batch.position || skip >= stored->payload.size)
            continue;
        size_t size = MIN(bytes.size, stored->payload.size - skip);
        if (size > longest && memcmp(stored->payload.data + skip, bytes.data, size) == 0)
            longest = size;
    }
    return longest;
}

static bool were_committed(const struct file_model *file, uint64_t position, struct slice bytes)
{
    if (position + bytes.size <= file->content.size &&
        memcmp(file->content.data + position, bytes.data, bytes.size) == 0)
        return true;
    if (position + bytes.size <= file->taken_back_from)
        return false;

    for (size_t done = 0, size; done < bytes.size; done += size) {
        size = match_any_batch(file, position + done,
                               (struct slice){bytes.data + done, bytes.size - done});
        if (size == 0)
            return false;
    }
    return true;
}

void read_checks_bytes(struct file_model *file, node_id id, uint64_t floor, uint64_t position,
                       size_t wanted, struct slice bytes)
{
    const struct world *world = file->partition->oracle->world;
    uint64_t end = position + bytes.size;
    REQUIRE(world,
            bytes.size <= wanted && (bytes.size == 0 || were_committed(file, position, bytes)),
            "node %u shows bytes %" PRIu64 " to %" PRIu64 " of file %" PRIu64 ", not as committed",
            id, position, end, file->id);
    if (bytes.size > 0)
        read_checks_size(file, id, 0, end); /* A short read is not the end of the file. */
    else
        REQUIRE(world, file->removed || position >= MIN(floor, file->taken_back_from),
                "node %u ends file %" PRIu64 " at %" PRIu64 " after %" PRIu64 " bytes were seen",
                id, file->id, position, floor);
}

void read_checks_forget(struct oracle *oracle, node_id id)
{
    for (struct file_model *file = oracle->files; file; file = file->hh.next)
        file->shown[id] = file->recorded[id] = 0;
}

void read_checks_restart(struct oracle *oracle, node_id id)
{
    for (struct file_model *file = oracle->files; file; file = file->hh.next)
        file->shown[id] = file->recorded[id];
}
