#include "replication/metadata/automatic_move.h"

#include "replication/metadata/move.h"

static uint32_t default_factor(const struct metadata *metadata)
{
    return (uint32_t)metadata_defaults(metadata, 0).value[SETTING_REPLICATION_FACTOR];
}

static nodeset goal_set(const struct leadership *leadership)
{
    struct placement goal = move_goal(leadership);
    return placement_set(&goal);
}

void automatic_move_raise_factors(struct metadata *metadata)
{
    uint32_t factor = default_factor(metadata);
    for (struct meta_partition *each = metadata->partitions; each; each = each->by_id.next) {
        uint32_t *own = &each->leadership.automatic.factor;
        *own = *own ? MAX(*own, factor) : 0;
    }
}

bool automatic_move_lacks_replicas(const struct metadata *metadata,
                                   const struct leadership *leadership)
{
    uint32_t count = move_goal(leadership).count;
    return count < leadership->automatic.factor && count < default_factor(metadata);
}

/* Those that are leaving are the controller's to drain. */
nodeset automatic_move_absent(const struct metadata *metadata, const struct leadership *leadership)
{
    nodeset down = metadata_staying(metadata) & ~metadata->live;
    return leadership->automatic.factor && down ? goal_set(leadership) & down : 0;
}

nodeset automatic_move_stuck(const struct metadata *metadata, const struct leadership *leadership)
{
    nodeset full = metadata_staying(metadata) & metadata->live & metadata->full;
    return leadership->automatic.factor && full
               ? goal_set(leadership) & leadership->adding & ~leadership->isr & full
               : 0;
}

nodeset automatic_move_candidates(const struct metadata *metadata,
                                  const struct leadership *leadership)
{
    return metadata_hosts(metadata) & metadata->live & ~metadata->full & ~goal_set(leadership);
}

void automatic_move_measure_load(const struct metadata *metadata, struct move_load *load)
{
    *load = (struct move_load){0};
    for (const struct meta_partition *each = metadata->partitions; each; each = each->by_id.next) {
        const struct leadership *leadership = &each->leadership;
        load->count += move_copying(metadata, leadership);
        NODESET_FOREACH(id, leadership->adding & ~leadership->isr)
            load->bytes[id] += leadership->automatic.move_bytes;
    }
}

/* A node that returns while its replica is being replaced still has its copy. */
static bool has_room(const struct leadership *leadership, const struct automatic_move *move,
                     const struct move_load *load)
{
    return leadership_slot(leadership, move->newcomer) >= 0 ||
           load->bytes[move->newcomer] + move->bytes <= move->room_bytes;
}

bool automatic_move_allowed(const struct metadata *metadata, const struct leadership *leadership,
                            const struct automatic_move *move, const struct move_load *load)
{
    nodeset replaceable =
        automatic_move_absent(metadata, leadership) | automatic_move_stuck(metadata, leadership);
    bool needed = move->replaced ? nodeset_has(replaceable, move->replaced)
                                 : automatic_move_lacks_replicas(metadata, leadership);
    return needed && nodeset_has(automatic_move_candidates(metadata, leadership), move->newcomer) &&
           has_room(leadership, move, load) &&
           (load->count < MOVES_AT_ONCE || move_copying(metadata, leadership));
}

struct placement automatic_move_target(const struct leadership *leadership,
                                       const struct automatic_move *move)
{
    struct placement target = move_goal(leadership);
    uint32_t slot = 0;
    while (slot < target.count && target.nodes[slot] != move->replaced)
        slot++;
    assert(slot < REPLICAS_MAX);
    target.nodes[slot] = move->newcomer;
    target.count = MAX(target.count, slot + 1);
    return target;
}
