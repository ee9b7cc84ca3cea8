#include "tests/sim/rotation_chains.h"

#include <inttypes.h>

#include "tests/sim/clocks.h"

/* The offset just past the file's last record in the history, or 0. */
static uint64_t end_offset(const struct file_model *file)
{
    const struct batch_list *history = &file->partition->history;
    for (size_t i = history->count; i > 0; i--) {
        if (history->items[i - 1]->batch.file == file->id)
            return batch_end(&history->items[i - 1]->batch);
    }
    return 0;
}

static void check_rotation(const struct file_model *file, const struct command *command)
{
    struct world *world = file->partition->oracle->world;
    REQUIRE(world,
            command->size > 0 && command->size == file->content.size &&
                command->offset == end_offset(file),
            "file %" PRIu64 " is rotated at %" PRIu64 " bytes and offset %" PRIu64
            ", but %zu bytes are committed, up to offset %" PRIu64,
            file->id, command->size, command->offset, file->content.size, end_offset(file));
    world->reached[PATH_ROTATED]++;
}

static uint64_t leaders_bytes(const struct partition_model *partition)
{
    const struct batch_list *chain = &partition->replicas[partition->leadership.leader].batches;
    uint64_t bytes = 0;
    for (size_t i = 0; i < chain->count; i++) {
        const struct batch *batch = &chain->items[i]->batch;
        bytes += oracle_file(partition->oracle, batch->file)->removed ? 0 : batch->length;
    }
    return bytes;
}

static void check_expiry(const struct meta_file *file, const struct partition_model *partition)
{
    struct world *world = partition->oracle->world;
    const uint64_t *limits = partition->settings.value;
    REQUIRE(world, limits[SETTING_RETENTION_BYTES] || limits[SETTING_RETENTION_MS],
            "retention takes file %" PRIu64 ", although it is off", file->id);
    world->reached[PATH_EXPIRED]++;
}

void rotation_chains_check_command(struct oracle *oracle, const struct command *command)
{
    clocks_check(oracle->world, "a command", command->time_ns / NS_PER_MS);
    bool rotating = command->type == COMMAND_ROTATE_FILE;
    const struct meta_file *file = metadata_file(oracle->metadata, command->file);
    if ((!rotating && command->type != COMMAND_EXPIRE_FILE) || !file || file->rotated == rotating)
        return;

    const struct file_model *model = oracle_file(oracle, file->id);
    const struct meta_node *origin = oracle->metadata->nodes[command->origin];
    if (command->partition_epoch != file->partition->leadership.partition_epoch)
        oracle->world->reached[PATH_ROTATION_OVERTAKEN] += rotating;
    else if (origin && command->serial <= origin->outcomes[command->slot].serial)
        return;
    else if (rotating)
        check_rotation(model, command);
    else
        check_expiry(file, model->partition);
}

uint64_t rotation_chains_spared(const struct oracle *oracle, const struct command *command)
{
    const struct meta_file *file = metadata_file(oracle->metadata, command->file);
    bool early = command->type == COMMAND_EXPIRE_FILE && file && file != file->partition->rotated;
    return early ? file->id : 0;
}

void rotation_chains_check_commit(const struct file_model *file)
{
    const struct oracle *oracle = file->partition->oracle;
    const struct meta_file *meta = metadata_file(oracle->metadata, file->id);
    REQUIRE(oracle->world,
            !meta || !meta->rotated ||
                meta->rotation.epoch < meta->partition->leadership.unclean_epoch,
            "file %" PRIu64 " grows after its rotation", file->id);
}

uint64_t rotation_chains_floor(const struct file_model *file, node_id id)
{
    const struct node *node = file->partition->oracle->world->machines[id]->node;
    const struct meta_file *meta = metadata_file(node_metadata(node), file->id);
    return meta && meta->rotated ? meta->rotation.size : 0;
}

bool rotation_chains_within_limits(const struct partition_model *partition)
{
    const struct meta_partition *meta =
        metadata_partition(partition->oracle->metadata, partition->id);
    uint64_t rotate_bytes = partition->settings.value[SETTING_ROTATE_BYTES];
    uint64_t retention_bytes = partition->settings.value[SETTING_RETENTION_BYTES];
    for (const struct meta_file *file = meta->files; file; file = file->by_name.next) {
        if (rotate_bytes && !file->rotated &&
            oracle_file(partition->oracle, file->id)->content.size >= rotate_bytes)
            return false;
    }

    struct log *log = partition->replicas[partition->leadership.leader].log;
    uint64_t bytes = leaders_bytes(partition);
    const struct meta_file *oldest = meta->rotated;
    return log_file_bytes(log) == bytes &&
           (!retention_bytes || !oldest ||
            bytes < retention_bytes + oracle_file(partition->oracle, oldest->id)->content.size);
}
