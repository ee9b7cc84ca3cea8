#include "replication/metadata/move.h"

#include <string.h>

#include "replication/metadata/election.h"

/* A move to several replicas never ends with the partition on one of them alone. */
enum { IN_SYNC_MIN = 2 };

struct assignment {
    uint32_t count;
    node_id nodes[ASSIGNED_MAX + REPLICAS_MAX];
};

struct placement move_goal(const struct leadership *leadership)
{
    if (leadership->target.count)
        return leadership->target;
    assert(leadership->replica_count <= REPLICAS_MAX);
    struct placement goal = {.count = leadership->replica_count};
    memcpy(goal.nodes, leadership->replicas, goal.count * sizeof *goal.nodes);
    return goal;
}

nodeset move_outgoing(const struct leadership *leadership)
{
    if (!leadership->target.count)
        return 0;
    return leadership_replicas(leadership) & ~placement_set(&leadership->target);
}

static void assign(struct metadata *metadata, struct leadership *leadership, const node_id *nodes,
                   uint32_t count)
{
    assert(count > 0 && count <= ASSIGNED_MAX);
    const struct leadership old = *leadership;
    metadata_count_replicas(metadata, leadership, -1);
    leadership->replica_count = count;
    for (uint32_t i = 0; i < count; i++) {
        int slot = leadership_slot(&old, nodes[i]);
        leadership->replicas[i] = nodes[i];
        leadership->replica_epochs[i] = slot >= 0 ? old.replica_epochs[slot] : metadata->index;
    }
    metadata_count_replicas(metadata, leadership, 1);

    nodeset before = leadership_replicas(&old);
    nodeset now = leadership_replicas(leadership);
    leadership->adding = (old.adding | ~before) & now;
    leadership->dropped = (old.dropped | (before & ~old.unreconciled)) & ~now;
    leadership->automatic.move_bytes = 0;
}

/* A newcomer that is no longer wanted goes at once, unless an election may need it. */
static struct assignment assignment_for(const struct leadership *leadership,
                                        const struct placement *target)
{
    nodeset electable = leadership->isr | leadership->elr | leadership->last_known;
    nodeset spare = leadership->adding & ~placement_set(target) & ~electable;
    struct assignment next = {0};
    for (uint32_t i = 0; i < leadership->replica_count; i++) {
        if (!nodeset_has(spare, leadership->replicas[i]))
            next.nodes[next.count++] = leadership->replicas[i];
    }
    for (uint32_t i = 0; i < target->count; i++) {
        if (leadership_slot(leadership, target->nodes[i]) < 0)
            next.nodes[next.count++] = target->nodes[i];
    }
    return next;
}

static bool is_placed(const struct placement *placement, const node_id *nodes, uint32_t count)
{
    return placement->count == count && memcmp(placement->nodes, nodes, count * sizeof *nodes) == 0;
}

bool move_begin(struct metadata *metadata, struct meta_partition *partition,
                const struct placement *target)
{
    struct leadership *leadership = &partition->leadership;
    struct placement goal = move_goal(leadership);
    if (is_placed(target, goal.nodes, goal.count))
        return true;
    struct assignment next = assignment_for(leadership, target);
    if (next.count > ASSIGNED_MAX)
        return false;

    assign(metadata, leadership, next.nodes, next.count);
    bool undone = !leadership->adding && is_placed(target, next.nodes, next.count);
    leadership->target = undone ? (struct placement){0} : *target;
    election_renew(metadata, partition);
    return true;
}

/* The newcomers must be in sync, and the partition no worse off without the old replicas. */
static bool ready(const struct leadership *leadership, const struct partition_settings *settings)
{
    nodeset target = placement_set(&leadership->target);
    uint64_t in_sync_now = nodeset_count(leadership->isr & ~leadership->adding);
    uint64_t needed = MAX(MAX(in_sync_now, settings->value[SETTING_MIN_ISR]), IN_SYNC_MIN);
    return !(target & leadership->adding & ~leadership->isr) &&
           nodeset_count(target & leadership->isr) >= MIN(needed, leadership->target.count);
}

node_id move_finisher(const struct metadata *metadata, const struct leadership *leadership,
                      const struct partition_settings *settings)
{
    const struct placement *target = &leadership->target;
    if (!target->count || !ready(leadership, settings))
        return 0;
    for (uint32_t i = 0; i < target->count; i++) {
        if (nodeset_has(leadership->isr & ~metadata->full, target->nodes[i]))
            return target->nodes[i];
    }
    return nodeset_has(placement_set(target), leadership->leader) ? leadership->leader : 0;
}

/* A minimum that is the default for the old count rises to the default for the new. None falls. */
static void set_factor(const struct metadata *metadata, struct meta_partition *partition,
                       uint32_t factor)
{
    struct partition_settings *settings = &partition->settings;
    uint64_t *minimum = &settings->value[SETTING_MIN_ISR];
    uint32_t old_factor = (uint32_t)settings->value[SETTING_REPLICATION_FACTOR];
    if (!partition->leadership.automatic.keeps_min_isr &&
        *minimum == metadata_defaults(metadata, old_factor).value[SETTING_MIN_ISR])
        *minimum = MAX(*minimum, metadata_defaults(metadata, factor).value[SETTING_MIN_ISR]);
    settings->value[SETTING_REPLICATION_FACTOR] = factor;
}

void move_finish(struct metadata *metadata, struct meta_partition *partition)
{
    struct leadership *leadership = &partition->leadership;
    const struct placement target = leadership->target;
    assert(nodeset_has(placement_set(&target), leadership->leader));

    assign(metadata, leadership, target.nodes, target.count);
    set_factor(metadata, partition, target.count);
    leadership->target = (struct placement){0};
    leadership->isr &= placement_set(&target);
    leadership->adding = leadership->elr = leadership->last_known = 0;
    leadership->chosen = 0;
    assert(nodeset_count(leadership->isr) >= metadata_min_isr(partition));
    election_renew(metadata, partition);
}

void move_write_off(struct metadata *metadata, struct meta_partition *partition, node_id fallback)
{
    struct leadership *leadership = &partition->leadership;
    struct assignment kept = {0};
    for (uint32_t i = 0; i < leadership->replica_count; i++) {
        if (!nodeset_has(metadata->lost, leadership->replicas[i]))
            kept.nodes[kept.count++] = leadership->replicas[i];
    }
    if (kept.count == 0)
        kept.nodes[kept.count++] = fallback;
    assign(metadata, leadership, kept.nodes, kept.count);

    /* A move under way ends here, unless it has made the assignment too long to stay. */
    leadership->target = (struct placement){.count = kept.count > REPLICAS_MAX ? REPLICAS_MAX : 0};
    memcpy(leadership->target.nodes, kept.nodes, leadership->target.count * sizeof *kept.nodes);
    leadership->adding = move_outgoing(leadership);
    set_factor(metadata, partition, MIN(kept.count, REPLICAS_MAX));
    election_forget(metadata, partition, metadata->lost);
}

bool move_copying(const struct metadata *metadata, const struct leadership *leadership)
{
    return leadership->leader &&
           (leadership->adding & ~leadership->isr & metadata->live & ~metadata->full);
}

/* Who takes a leaving node's place: the node itself if that must wait, or 0 if nobody ever can. */
static node_id substitute(const struct metadata *metadata, node_id leaving, nodeset taken)
{
    nodeset candidates = metadata_hosts(metadata) & ~taken;
    node_id replacement = metadata->nodes[leaving]->replacement;
    if (nodeset_has(candidates, replacement))
        candidates = nodeset_of(replacement);
    if (!candidates)
        return 0;

    nodeset healthy = candidates & metadata->live & ~metadata->full;
    return healthy ? election_least_loaded(metadata, healthy, leaving) : leaving;
}

bool move_plan_drain(const struct metadata *metadata, const struct leadership *leadership,
                     struct placement *target)
{
    struct placement goal = move_goal(leadership);
    nodeset taken = placement_set(&goal);
    if (!(taken & metadata->leaving) || !leadership->leader)
        return false;

    *target = (struct placement){0};
    for (uint32_t i = 0; i < goal.count; i++) {
        node_id id = goal.nodes[i];
        if (nodeset_has(metadata->leaving, id))
            id = substitute(metadata, id, taken);
        if (id)
            target->nodes[target->count++] = id;
        taken |= nodeset_of(id);
    }
    return target->count > 0 && !is_placed(target, goal.nodes, goal.count) &&
           assignment_for(leadership, target).count <= ASSIGNED_MAX;
}
