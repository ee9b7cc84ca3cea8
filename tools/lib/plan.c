#include "tools/lib/plan.h"

struct plan {
    struct plan_entry *entries;
    size_t count;
    nodeset hosts;
    uint32_t replicas[NODES_MAX + 1];
    uint32_t leads[NODES_MAX + 1];
    size_t next_index; /* Searches go on from here, which spreads the moves over the partitions. */
};

static void add_load(struct plan *plan, const struct placement *placement, int sign)
{
    plan->leads[placement->nodes[0]] += (uint32_t)sign;
    for (uint32_t i = 0; i < placement->count; i++)
        plan->replicas[placement->nodes[i]] += (uint32_t)sign;
}

/* Swaps two nodes in a placement. If only one is in it, the other replaces it. */
static void exchange(struct plan *plan, struct placement *placement, node_id one, node_id other)
{
    add_load(plan, placement, -1);
    for (uint32_t i = 0; i < placement->count; i++) {
        node_id *node = &placement->nodes[i];
        *node = *node == one ? other : *node == other ? one : *node;
    }
    add_load(plan, placement, 1);
}

/* The node with the highest load, or with a `sign` of -1 the lowest. */
static node_id extreme(const uint32_t *load, nodeset nodes, int64_t sign)
{
    node_id best = nodeset_first(nodes);
    NODESET_FOREACH(id, nodes) {
        if (sign * load[id] > sign * load[best])
            best = id;
    }
    return best;
}

/* Prefers a leader if `from` also has too many of those, and otherwise a follower. */
static struct placement *replica_to_pass(struct plan *plan, node_id from, node_id to)
{
    bool with_lead = plan->leads[from] > plan->leads[to] + 1;
    struct placement *second_best = NULL;
    for (size_t i = 0; i < plan->count; i++) {
        struct plan_entry *entry = &plan->entries[plan->next_index++ % plan->count];
        nodeset holders = placement_set(&entry->placement);
        if (entry->fixed || !nodeset_has(holders, from) || nodeset_has(holders, to))
            continue;
        if ((entry->placement.nodes[0] == from) == with_lead)
            return &entry->placement;
        second_best = &entry->placement;
    }
    return second_best;
}

/* Returns whether `from` has given a replica away. */
static bool pass_replica(struct plan *plan, node_id from)
{
    for (nodeset takers = plan->hosts; takers;) {
        node_id to = extreme(plan->replicas, takers, -1);
        if (plan->replicas[to] + 1 >= plan->replicas[from])
            break;
        struct placement *placement = replica_to_pass(plan, from, to);
        if (placement) {
            exchange(plan, placement, from, to);
            return true;
        }
        takers &= ~nodeset_of(to);
    }
    return false;
}

/* A lead can go only to a replica of its partition, so it may take a chain of hosts, each passing
 * one lead to the next. This finds the shortest chains, and takes the one that ends lowest. */
static bool pass_lead(struct plan *plan, node_id from)
{
    struct placement *via[NODES_MAX + 1] = {0};
    nodeset reached = nodeset_of(from);
    node_id to = from;
    for (nodeset last = reached; last && plan->leads[to] + 1 >= plan->leads[from];) {
        nodeset before = reached;
        for (struct plan_entry *entry = plan->entries; entry < plan->entries + plan->count;
             entry++) {
            if (entry->fixed || !nodeset_has(last, entry->placement.nodes[0]))
                continue;
            nodeset found = placement_set(&entry->placement) & plan->hosts & ~reached;
            NODESET_FOREACH(id, found)
                via[id] = &entry->placement;
            reached |= found;
        }
        last = reached & ~before;
        to = extreme(plan->leads, reached, -1);
    }
    if (plan->leads[to] + 1 >= plan->leads[from])
        return false;

    while (via[to]) {
        node_id giver = via[to]->nodes[0];
        exchange(plan, via[to], giver, to);
        to = giver;
    }
    return true;
}

/* The most loaded host that can give something away does so, until none can. */
static void even_out(struct plan *plan, const uint32_t *load, bool (*pass)(struct plan *, node_id))
{
    for (nodeset givers = plan->hosts; givers;) {
        node_id from = extreme(load, givers, 1);
        givers = pass(plan, from) ? plan->hosts : givers & ~nodeset_of(from);
    }
}

void plan_balance(struct plan_entry *entries, size_t count, nodeset hosts)
{
    struct plan plan = {.entries = entries, .count = count, .hosts = hosts};
    for (size_t i = 0; i < count; i++)
        add_load(&plan, &entries[i].placement, 1);
    even_out(&plan, plan.replicas, pass_replica);
    even_out(&plan, plan.leads, pass_lead);
}
