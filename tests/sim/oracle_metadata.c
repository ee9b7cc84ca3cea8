#include "tests/sim/oracle_metadata.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "replication/base/checksum.h"
#include "replication/base/text.h"
#include "replication/metadata/apply.h"
#include "replication/metadata/cursor_table.h"
#include "replication/metadata/lock_table.h"
#include "replication/metadata/membership.h"
#include "replication/metadata/rotation_chain.h"
#include "tests/sim/describe.h"
#include "tests/sim/digest.h"
#include "tests/sim/history.h"
#include "tests/sim/liveness.h"
#include "tests/sim/operator.h"
#include "tests/sim/oracle_clients.h"
#include "tests/sim/oracle_cursors.h"
#include "tests/sim/rotation_chains.h"

struct entry {
    bool known;
    uint32_t command_checksum;
    uint32_t state_checksum;
};

static struct entry *entry_at(struct oracle *oracle, uint64_t index)
{
    while (oracle->entries.size / sizeof(struct entry) <= index)
        buffer_append(&oracle->entries, &(struct entry){0}, sizeof(struct entry));
    return (struct entry *)(void *)oracle->entries.data + index;
}

/* A digest looks at everything, so a crowd has one only now and then. A difference lasts. */
static uint32_t digest_if_due(const struct metadata *metadata)
{
    bool crowded = HASH_CNT(by_id, metadata->files) + HASH_CNT(by_id, metadata->partitions) > 500;
    return crowded && metadata->index % 64 ? 0 : digest_metadata(metadata);
}

static struct partition_model *add_partition(struct oracle *oracle,
                                             const struct meta_partition *meta)
{
    struct partition_model *partition = memory_zeroed(sizeof *partition);
    partition->oracle = oracle;
    partition->id = meta->id;
    partition->name = memory_string(meta->name);
    partition->leadership.leader_epoch = partition->recovered_epoch = partition->unclean_epoch =
        NO_EPOCH;
    partition->responsible = leadership_replicas(&meta->leadership);
    NODESET_FOREACH(id, oracle->world->all_machines)
        partition->replicas[id] =
            (struct replica_model){.partition = partition, .machine = oracle->world->machines[id]};
    LL_APPEND(oracle->partitions, partition);
    HASH_ADD(hh, oracle->partitions_by_id, id, sizeof partition->id, partition);
    return partition;
}

static void follow_partition(struct oracle *oracle, const struct meta_partition *meta)
{
    struct partition_model *partition = oracle_partition(oracle, meta->id);
    if (!partition)
        partition = add_partition(oracle, meta);
    if (memcmp(&partition->settings, &meta->settings, sizeof partition->settings) != 0)
        partition->settings_index = oracle->metadata->index;
    partition->settings = meta->settings;
    partition->ever_framed_by_write |= partition->settings.value[SETTING_FRAMING] == FRAMING_WRITE;

    const struct leadership before = partition->leadership, *now = &meta->leadership;
    partition->leadership = *now;
    if (now->partition_epoch != before.partition_epoch || now->leader_epoch != before.leader_epoch)
        describe_leadership(oracle->world, meta);
    paths_leadership(oracle->world, &before, now);

    bool new_leader = now->leader != 0 && now->leader != before.leader;
    REQUIRE(oracle->world, now->leader_epoch >= before.leader_epoch + new_leader,
            "%s reuses epoch %d", partition->name, now->leader_epoch);
    if (now->leader != 0 && now->leader_epoch != before.leader_epoch)
        history_elect(partition, &before);

    const uint64_t *values = partition->settings.value;
    uint64_t minimum = MIN(values[SETTING_MIN_ISR], values[SETTING_REPLICATION_FACTOR]);
    partition->responsible =
        now->isr | (nodeset_count(now->isr) >= minimum ? 0 : partition->responsible);
    partition->responsible &= leadership_replicas(now) | ~oracle->metadata->lost;
    nodeset forgotten = partition->responsible & ~(now->isr | now->elr | now->last_known);
    REQUIRE(oracle->world, !forgotten, "%s forgets that node %u may hold its newest records",
            partition->name, nodeset_first(forgotten));
}

static void follow_new_files(struct oracle *oracle, uint64_t first)
{
    for (uint64_t id = first; id < oracle->metadata->next_file_id; id++) {
        const struct meta_file *file = metadata_file(oracle->metadata, id);
        if (!file)
            continue; /* The id is a cursor's. */
        struct file_model *model = memory_zeroed(sizeof *model);
        model->id = file->id;
        model->chain = file->chain;
        model->partition = oracle_partition(oracle, file->partition->id);
        model->taken_back_from = NEVER;
        HASH_ADD(hh, oracle->files, id, sizeof model->id, model);
        oracle->kept_file_count++;
    }
}

static void follow_removal(struct oracle *oracle, struct file_model *file)
{
    bool removed = !metadata_file(oracle->metadata, file->id);
    oracle->kept_file_count -= removed && !file->removed;
    file->removed = removed;
    file->ended = !rotation_chain_live(oracle->metadata, file->chain);
}

/* All files are looked at only if their number shows that one has gone, other than by retention. */
static void follow_names(struct oracle *oracle, const struct command *command, uint64_t first_new)
{
    for (struct partition_model *partition = oracle->partitions; partition;
         partition = partition->next)
        partition->removed = !metadata_partition(oracle->metadata, partition->id);
    follow_new_files(oracle, first_new);
    if (command->type == COMMAND_EXPIRE_FILE)
        follow_removal(oracle, oracle_file(oracle, command->file));
    if (oracle->kept_file_count == HASH_CNT(by_id, oracle->metadata->files))
        return;
    for (struct file_model *file = oracle->files; file; file = file->hh.next)
        follow_removal(oracle, file);
}

/* What the host may hold locks under: a node's mount or a client's session. Otherwise 0. */
static uint64_t lock_tenure(const struct oracle *oracle, node_id id)
{
    if (nodeset_has(oracle->world->client_hosts, id)) {
        const struct meta_session *session = oracle_clients_session(oracle->world->machines[id]);
        return session ? session->fencing_token : 0;
    }
    const struct meta_node *node = oracle->metadata->nodes[id];
    return node && (node->state == NODE_LIVE || node->grace_index) ? node->mount_id : 0;
}

bool oracle_metadata_keeps_locks(const struct oracle *oracle, node_id id, uint64_t index)
{
    return lock_tenure(oracle, id) && oracle->node_state_index[id] <= index;
}

static bool sender_keeps_locks(const struct oracle *oracle, const struct command *command)
{
    if (!command->client)
        return oracle_metadata_keeps_locks(oracle, command->origin, command->fencing_token);
    const struct meta_session *session =
        client_table_session(oracle->metadata, command->client, command->mount_id);
    return session && session->fencing_token <= command->fencing_token;
}

/* The cursor that a command would move although its sender has lost it, or NULL. */
static const struct meta_cursor *deposed_cursor(const struct oracle *oracle,
                                                const struct command *command)
{
    const struct meta_partition *meta = metadata_partition(oracle->metadata, command->partition);
    const struct meta_cursor *cursor = meta && command->type == COMMAND_MOVE_CURSOR
                                           ? cursor_table_named(meta, command->name)
                                           : NULL;
    if (!cursor)
        return NULL;
    const struct meta_lock *lock = lock_table_find(oracle->metadata, cursor->id);
    bool held = lock_table_held(lock, lock_holder_of(command)) != LOCK_NONE &&
                lock_table_count(lock).holding == 1 && sender_keeps_locks(oracle, command) &&
                MAX(lock->since, cursor->reset_index) <= command->fencing_token;
    return held ? NULL : cursor;
}

static void apply_watching_holders(struct oracle *oracle, uint64_t index,
                                   const struct command *command)
{
    uint64_t before[HOSTS_MAX + 1];
    for (node_id id = 1; id <= HOSTS_MAX; id++)
        before[id] = lock_tenure(oracle, id);
    const struct meta_cursor *deposed = deposed_cursor(oracle, command);
    uint64_t offset = deposed ? deposed->offset : 0;
    struct change change = metadata_apply(oracle->metadata, index, command);
    REQUIRE(oracle->world, !deposed || deposed->offset == offset,
            "node %u moves cursor %s, which it does not hold", command->origin, command->name);

    for (node_id id = 1; id <= HOSTS_MAX; id++) {
        if (before[id] != lock_tenure(oracle, id))
            oracle->node_state_index[id] = index;
    }
    oracle_clients_follow(oracle, command, change.client);
}

static void apply_command(struct oracle *oracle, uint64_t index, struct slice bytes)
{
    struct command command;
    REQUIRE(oracle->world, command_decode(bytes, &command) == 0, "entry %" PRIu64 " is no command",
            index);
    liveness_check_command(oracle->world, &command);
    rotation_chains_check_command(oracle, &command);
    nodeset voters = oracle->metadata->voters;
    uint64_t next_file_id = oracle->metadata->next_file_id;
    uint64_t spared = rotation_chains_spared(oracle, &command);
    apply_watching_holders(oracle, index, &command);
    REQUIRE(oracle->world, !spared || metadata_file(oracle->metadata, spared),
            "retention takes file %" PRIu64 " out of turn", spared);
    REQUIRE(oracle->world, !(voters & ~oracle->metadata->members), "a voter is expelled");
    oracle_cursors_update(oracle, &command);
    operator_follow(oracle->world);
    describe_command(oracle->world, index, &command);
    paths_command(oracle->world, &command);

    const struct meta_partition *meta = oracle->metadata->partitions;
    for (; meta; meta = meta->by_id.next)
        follow_partition(oracle, meta);
    follow_names(oracle, &command, next_file_id);
    oracle->changed = true;
}

void oracle_metadata_apply(struct oracle *oracle, node_id id, const struct quorum_event *event)
{
    uint64_t index = event->index;
    struct slice bytes = event->bytes;
    uint32_t sum = checksum(0, bytes.data, bytes.size);
    struct entry *entry = entry_at(oracle, index);
    if (index <= oracle->metadata->index) {
        REQUIRE(oracle->world, entry->known ? entry->command_checksum == sum : bytes.size == 0,
                "node %u commits another entry %" PRIu64 " than its peers did", id, index);
        return;
    }
    if (bytes.size > 0)
        apply_command(oracle, index, bytes);
    if (event->voters) {
        TRACE(oracle->world, 0, "entry %" PRIu64 ": the voters are %s", index,
              text_nodes(event->voters).text);
        oracle->world->reached[PATH_VOTE_GIVEN] += (event->voters & ~oracle->metadata->voters) != 0;
        oracle->world->reached[PATH_VOTE_TAKEN] += (oracle->metadata->voters & ~event->voters) != 0;
        membership_set_voters(oracle->metadata, event->voters);
    }
    oracle->metadata->index = index;
    *entry = (struct entry){true, sum, digest_if_due(oracle->metadata)};
}

void oracle_metadata_compare(struct oracle *oracle, node_id id, const struct metadata *metadata)
{
    const struct entry *entry = entry_at(oracle, metadata->index);
    REQUIRE(oracle->world,
            metadata->index <= oracle->metadata->index &&
                (!entry->known || entry->state_checksum == digest_if_due(metadata)),
            "node %u has other metadata than its peers at index %" PRIu64, id, metadata->index);
}
