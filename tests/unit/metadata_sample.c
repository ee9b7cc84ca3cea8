#include "tests/unit/metadata_sample.h"

#include <stdio.h>
#include <string.h>

#include "replication/metadata/cursor_table.h"
#include "replication/metadata/lock_table.h"
#include "replication/metadata/snapshot.h"

nodeset sample_nodes(const node_id *ids)
{
    nodeset set = 0;
    for (; *ids; ids++)
        set |= nodeset_of(*ids);
    return set;
}

struct metadata *sample_metadata(uint32_t node_count)
{
    struct cluster cluster = {.node_count = node_count};
    for (node_id id = 1; id <= node_count; id++)
        snprintf(cluster.address[id], sizeof cluster.address[id], "node%u.invalid:7420", id);
    struct metadata *metadata = metadata_new(&cluster);
    for (node_id id = 1; id <= node_count; id++)
        sample_apply(metadata, id, (struct command){.type = COMMAND_REGISTER});
    return metadata;
}

void sample_sign(const struct metadata *metadata, node_id origin, struct command *command)
{
    bool registers = command->type == COMMAND_REGISTER;
    command->origin = origin;
    command->incarnation = metadata->nodes[origin]->incarnation + registers;
    command->serial = metadata->index + 1;
    command->time_ns = (int64_t)command->serial;
    if (registers)
        command->storage_id = origin;
}

struct outcome sample_apply(struct metadata *metadata, node_id origin, struct command command)
{
    sample_sign(metadata, origin, &command);
    metadata_apply(metadata, metadata->index + 1, &command);
    struct outcome outcome = metadata->nodes[origin]->outcomes[command.slot];
    assert(outcome.serial == command.serial);
    return outcome;
}

bool sample_equal(const struct metadata *left, const struct metadata *right)
{
    struct buffer first = {0};
    struct buffer second = {0};
    snapshot_encode(left, &first);
    snapshot_encode(right, &second);
    bool equal = first.size == second.size && memcmp(first.data, second.data, first.size) == 0;
    buffer_free(&first);
    buffer_free(&second);
    return equal;
}

struct metadata *sample_copy(const struct metadata *metadata)
{
    struct buffer bytes = {0};
    struct metadata *copy = NULL;
    snapshot_encode(metadata, &bytes);
    int rc = snapshot_decode(buffer_slice(&bytes), &copy);
    buffer_free(&bytes);
    assert(rc == 0 && sample_equal(metadata, copy));

    assert(copy->live == metadata->live && copy->full == metadata->full);
    NODESET_FOREACH(id, metadata->members) {
        assert(copy->nodes[id]->replica_count == metadata->nodes[id]->replica_count);
        assert(copy->nodes[id]->preferred_count == metadata->nodes[id]->preferred_count);
    }
    return copy;
}

static void check_leader_transfer(const struct meta_partition *partition,
                                  const struct leadership *before, struct change change)
{
    const struct leadership *after = &partition->leadership;
    assert(after->leader_epoch >= before->leader_epoch);
    assert(!after->leader || after->leader == before->leader ||
           after->leader_epoch > before->leader_epoch);

    if (after->isr != before->isr || after->leader_epoch != before->leader_epoch)
        assert(after->partition_epoch != before->partition_epoch);
    if (after->partition_epoch != before->partition_epoch)
        assert(change.every_partition || change.partition == partition->id);
    if (after->leader && !nodeset_has(before->isr | before->elr, after->leader))
        assert(after->unclean_epoch == after->leader_epoch);
}

struct change sample_apply_checked(struct metadata *metadata, const struct command *command)
{
    struct metadata *before = sample_copy(metadata);
    struct change change = metadata_apply(metadata, metadata->index + 1, command);
    metadata_free(sample_copy(metadata));

    for (struct meta_partition *each = metadata->partitions; each; each = each->by_id.next) {
        const struct meta_partition *old = metadata_partition(before, each->id);
        if (old)
            check_leader_transfer(each, &old->leadership, change);
    }

    const struct meta_node *origin = metadata->nodes[command->origin];
    bool succeeded = origin && origin->outcomes[command->slot].serial == command->serial &&
                     origin->outcomes[command->slot].refusal == REFUSAL_NONE;
    before->index = metadata->index;
    if (origin) {
        before->nodes[command->origin]->outcomes[command->slot] = origin->outcomes[command->slot];
        before->nodes[command->origin]->outcome_count = origin->outcome_count;
    }
    assert(succeeded || sample_equal(before, metadata));
    metadata_free(before);
    return change;
}

static void choose_name(struct random *random, char name[static FILE_NAME_BYTES_MAX + 1])
{
    static const char *const names[] = {"a", "b", "c", "d", ".state"};
    snprintf(name, FILE_NAME_BYTES_MAX + 1, "%s", names[random_below(random, COUNT_OF(names))]);
}

static void choose_settings(struct random *random, struct settings_patch *patch)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        uint64_t value = RANDOM_OF(random, 0, 1, 2, 3, 1000);
        if (random_percent(random, 30) && settings_valid(setting, value)) {
            patch->given |= 1U << setting;
            patch->value[setting] = value;
        }
    }
}

/* Often makes it a command on the first cursor, and from a node that holds that. */
static void aim_at_a_cursor(const struct metadata *metadata, struct random *random,
                            struct command *command, node_id *origin)
{
    const struct meta_cursor *cursor = metadata->cursors;
    if (!cursor || random_percent(random, 30))
        return;
    command->file = cursor->id;
    command->partition = cursor->partition->id;
    command->fencing_token = metadata->index;
    snprintf(command->name, sizeof command->name, "%s", cursor->name);

    const struct meta_lock *lock = lock_table_find(metadata, cursor->id);
    if (lock && random_percent(random, 50))
        *origin = nodeset_first(lock_table_count(lock).holding_nodes);
}

struct command sample_command(const struct metadata *metadata, struct random *random)
{
    struct command command = {0};
    command.type = (enum command_type)random_below(random, COMMAND_ADD_NODE);
    command.slot = (uint32_t)random_below(random, COMMAND_SLOTS_FORMAT_1);
    command.partition = metadata->next_partition_id -
                        (uint32_t)random_below(random, MIN(metadata->next_partition_id, 4) + 1);
    command.file = random_below(random, metadata->next_file_id);
    choose_name(random, command.name);
    choose_name(random, command.new_name);
    choose_settings(random, &command.patch);
    command.attributes.mode = (uint32_t)random_next(random);
    command.changed = (uint32_t)random_next(random);
    command.replica_count = RANDOM_OF(random, 0, 0, 1, 2, 3);
    for (uint32_t i = 0; i < command.replica_count; i++)
        command.replicas[i] = random_node(random, metadata->members);

    command.node = random_node(random, metadata->members);
    command.node_incarnation = metadata->nodes[command.node]->incarnation;
    command.state = random_between(random, NODE_STOPPED, NODE_LIVE);
    command.full = random_percent(random, 20);
    command.unclean = random_percent(random, 50);
    command.rebooted = random_percent(random, 50);
    command.lock_mode = random_between(random, LOCK_NONE, LOCK_EXCLUSIVE);
    command.replace = random_percent(random, 50);
    command.queue = random_percent(random, 50);
    command.epoch = (int32_t)random_below(random, 3);
    command.isr = random_next(random) & metadata->members;

    node_id origin = random_node(random, metadata->members);
    const struct meta_partition *partition = metadata_partition(metadata, command.partition);
    if (partition && random_percent(random, 80)) {
        const struct leadership *leadership = &partition->leadership;
        command.partition_epoch = leadership->partition_epoch;
        command.isr &= leadership_replicas(leadership);
        origin = leadership->leader ? leadership->leader : origin;
        if (partition->files && random_percent(random, 50))
            command.file = partition->files->id;
    }
    if (command.type == COMMAND_MOVE_CURSOR || command.type == COMMAND_LOCK)
        aim_at_a_cursor(metadata, random, &command, &origin);
    sample_sign(metadata, origin, &command);
    return command;
}
