#include "replication/replica/self_repair.h"

#include "replication/metadata/automatic_move.h"
#include "replication/metadata/election.h"
#include "replication/replica/replica.h"

/* Each search goes through all partitions. One follows a change of the metadata, which may have
 * ended a move. And one follows a longer wait, since a disk may have more room. */
enum { SEARCH_GAP_MS = 20, RETRY_MS = 1000 };

static void time_absences(struct replica_manager *manager)
{
    struct self_repair *repair = &manager->self_repair;
    const struct metadata *metadata = manager->runtime->metadata;
    nodeset down = metadata->members & ~metadata->live;
    NODESET_FOREACH(id, down & ~repair->down)
        repair->down_since_ms[id] = runtime_now(manager->runtime);
    repair->down = down;
    NODESET_FOREACH(id, metadata->full & ~repair->full)
        repair->full_since_ms[id] = runtime_now(manager->runtime);
    repair->full = metadata->full;
}

/* When the partition needs a newcomer that some node could be, and in whose place. */
static uint64_t needed_ms(const struct replica *replica, node_id *replaced)
{
    const struct metadata *metadata = replica->runtime->metadata;
    const struct leadership *leadership = &replica->partition->leadership;
    *replaced = 0;
    if (!leadership->automatic.factor || !replica->partition->leader)
        return NEVER;

    uint64_t due_ms = NEVER;
    uint64_t replace_ms = partition_setting(replica->partition, SETTING_REPLACE_MS);
    const struct self_repair *repair = &replica->manager->self_repair;
    nodeset stuck = automatic_move_stuck(metadata, leadership);
    NODESET_FOREACH(id, replace_ms ? automatic_move_absent(metadata, leadership) | stuck : 0) {
        uint64_t since_ms =
            nodeset_has(stuck, id) ? repair->full_since_ms[id] : repair->down_since_ms[id];
        uint64_t overdue_ms = since_ms + replace_ms;
        if (overdue_ms < due_ms) {
            due_ms = overdue_ms;
            *replaced = id;
        }
    }
    if (automatic_move_lacks_replicas(metadata, leadership) &&
        due_ms > runtime_now(replica->runtime)) {
        *replaced = 0;
        due_ms = 0;
    }
    return due_ms != NEVER && automatic_move_candidates(metadata, leadership) ? due_ms : NEVER;
}

uint64_t self_repair_review(struct replica *replica)
{
    time_absences(replica->manager);
    node_id replaced;
    uint64_t due_ms = needed_ms(replica, &replaced);
    if (due_ms == NEVER || due_ms > runtime_now(replica->runtime))
        return due_ms;
    replica->manager->self_repair.wanted = true;
    return NEVER;
}

static bool allows(const struct replica *replica, struct automatic_move *move, node_id newcomer,
                   const struct move_load *load)
{
    const struct runtime *runtime = replica->runtime;
    move->newcomer = newcomer;
    move->room_bytes = runtime->peers[newcomer].health.room_bytes;
    return automatic_move_allowed(runtime->metadata, &replica->partition->leadership, move, load);
}

/* A former replica that has come back lacks the least. */
static bool choose_newcomer(const struct replica *replica, struct automatic_move *move,
                            const struct move_load *load)
{
    const struct metadata *metadata = replica->runtime->metadata;
    const struct partition *partition = replica->partition;
    nodeset fit = 0;
    NODESET_FOREACH(id, automatic_move_candidates(metadata, &partition->leadership))
        fit |= allows(replica, move, id, load) ? nodeset_of(id) : 0;
    if (fit & leadership_replicas(&partition->leadership))
        fit &= leadership_replicas(&partition->leadership);
    return fit && allows(replica, move,
                         election_least_loaded(metadata, fit, replica->runtime->host.self), load);
}

static void propose(struct replica *replica, const struct automatic_move *move, struct call *call)
{
    struct command command = {
        .type = COMMAND_ADD_REPLICA,
        .partition = replica->partition->id,
        .partition_epoch = replica->partition->leadership.partition_epoch,
        .node = move->newcomer,
        .replaced = move->replaced,
        .size = move->bytes,
        .room_bytes = move->room_bytes,
    };
    proposals_submit(replica->runtime, &command, call_begin(call, NULL));
}

/* Returns whether any partition needs a newcomer. */
static bool search(struct replica_manager *manager)
{
    struct runtime *runtime = manager->runtime;
    struct move_load load;
    automatic_move_measure_load(runtime->metadata, &load);
    uint64_t now_ms = runtime_now(runtime);
    bool needed = false;
    size_t count = 0;
    for (struct local_partition *local = runtime->partitions; local && count < MOVES_AT_ONCE;
         local = local->hh.next) {
        struct automatic_move move = {0};
        if (needed_ms(local->replica, &move.replaced) > now_ms)
            continue;
        needed = true;
        move.bytes = log_disk_bytes(local->partition.log);
        if (!choose_newcomer(local->replica, &move, &load))
            continue;
        load.count += !move_copying(runtime->metadata, &local->partition.leadership);
        load.bytes[move.newcomer] += move.bytes;
        propose(local->replica, &move, &manager->self_repair.proposals[count++]);
    }
    return needed;
}

static bool is_proposing(const struct self_repair *repair)
{
    for (size_t i = 0; i < MOVES_AT_ONCE; i++) {
        if (repair->proposals[i].pending)
            return true;
    }
    return false;
}

uint64_t self_repair_step(struct replica_manager *manager)
{
    struct runtime *runtime = manager->runtime;
    struct self_repair *repair = &manager->self_repair;
    time_absences(manager);
    uint64_t default_factor = runtime->metadata->defaults.value[SETTING_REPLICATION_FACTOR];
    repair->wanted |= default_factor != repair->default_factor;
    repair->default_factor = default_factor;
    if (!repair->wanted || runtime->phase != PHASE_RUNNING || is_proposing(repair))
        return NEVER;
    bool changed = repair->searched_index != runtime->metadata->index;
    uint64_t due_ms = repair->searched_ms + (changed ? SEARCH_GAP_MS : RETRY_MS);
    if (runtime_now(runtime) < due_ms)
        return due_ms;

    repair->searched_index = runtime->metadata->index;
    repair->searched_ms = runtime_now(runtime);
    repair->wanted = search(manager);
    return repair->wanted ? repair->searched_ms + RETRY_MS : NEVER;
}
