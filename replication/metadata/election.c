#include "replication/metadata/election.h"

/* The candidate with the fewest replicas; for a leader, among those that lead least. Of equals, the
 * first from `start` on, wrapping round. */
static node_id least_loaded(const struct metadata *metadata, nodeset candidates, node_id start,
                            bool as_leader)
{
    nodeset healthy = candidates & metadata->live & ~metadata->full;
    node_id best = 0;
    uint64_t best_rank = UINT64_MAX;
    NODESET_FOREACH(id, healthy ? healthy : candidates) {
        const struct meta_node *node = metadata->nodes[id];
        uint64_t leads = as_leader ? node->preferred_count : 0;
        uint64_t load = leads * (PARTITIONS_MAX + 1) + node->replica_count;
        uint64_t rank = load * NODES_MAX + (id + NODES_MAX - start) % NODES_MAX;
        if (rank < best_rank) {
            best = id;
            best_rank = rank;
        }
    }
    return best;
}

node_id election_least_loaded(const struct metadata *metadata, nodeset candidates, node_id start)
{
    return least_loaded(metadata, candidates, start, false);
}

void election_place(const struct metadata *metadata, uint32_t count, struct leadership *leadership)
{
    nodeset hosts = metadata_settled(metadata);
    if (count > nodeset_count(hosts))
        hosts = metadata_hosts(metadata);
    assert(count > 0 && count <= nodeset_count(hosts));
    node_id first = least_loaded(metadata, hosts, 1, true);
    nodeset others = hosts & ~nodeset_of(first);

    /* Each partition of one leader starts its followers at another node, so that when the leader
     * dies its partitions go to all the rest. */
    uint32_t turns = others ? metadata->nodes[first]->preferred_count % nodeset_count(others) : 0;
    node_id start = first;
    for (uint32_t i = 0; i <= turns; i++)
        start = nodeset_after(others, start) ? nodeset_after(others, start) : nodeset_first(others);

    leadership->replica_count = count;
    leadership->replicas[0] = first;
    for (uint32_t i = 1; i < count; i++) {
        leadership->replicas[i] = least_loaded(metadata, others, start, false);
        others &= ~nodeset_of(leadership->replicas[i]);
    }
}

static node_id first_assigned(const struct leadership *leadership, nodeset candidates)
{
    for (uint32_t i = 0; i < leadership->replica_count; i++) {
        if (nodeset_has(candidates, leadership->replicas[i]))
            return leadership->replicas[i];
    }
    return 0;
}

static void assert_invariants(const struct metadata *metadata,
                              const struct meta_partition *partition)
{
    const struct leadership *leadership = &partition->leadership;
    assert(leadership_valid(leadership));
    assert(!(leadership->isr & ~metadata->live));
    assert(nodeset_count(leadership->isr) < metadata_min_isr(partition) ||
           !(leadership->elr | leadership->last_known));
}

/* Once the ISR meets its minimum HW moves again, and replicas outside it may fall behind. */
static void change_isr(struct meta_partition *partition, nodeset isr)
{
    struct leadership *leadership = &partition->leadership;
    if (nodeset_count(isr) >= metadata_min_isr(partition)) {
        leadership->elr = leadership->last_known = 0;
    } else {
        leadership->elr = (leadership->elr | leadership->isr) & ~isr;
        leadership->last_known &= ~isr;
    }

    if (isr != leadership->isr)
        leadership->partition_epoch++;
    leadership->isr = isr;
    leadership->unreconciled &= ~isr;
    if (!nodeset_has(isr, leadership->leader))
        leadership->leader = 0;
    if (!nodeset_has(isr, leadership->successor))
        leadership->successor = 0;
}

static void begin_epoch(struct meta_partition *partition, node_id id)
{
    struct leadership *leadership = &partition->leadership;
    assert(leadership_slot(leadership, id) >= 0);
    if (leadership->leader_epoch == LEADER_EPOCH_MAX) {
        /* An epoch that wrapped round would make the followers cut their logs. */
        change_isr(partition, 0);
        return;
    }
    change_isr(partition, leadership->isr | nodeset_of(id));
    leadership->leader = id;
    leadership->successor = 0;
    if (leadership->chosen != id)
        leadership->chosen = 0;
    leadership->leader_epoch++;
    leadership->partition_epoch++;
}

static void elect(const struct metadata *metadata, struct meta_partition *partition)
{
    const struct leadership *leadership = &partition->leadership;
    assert(!leadership->leader);
    nodeset candidates = leadership->isr ? leadership->isr : leadership->elr & metadata->live;
    if (candidates & ~metadata->full)
        candidates &= ~metadata->full;

    if (nodeset_has(candidates, leadership->successor))
        begin_epoch(partition, leadership->successor);
    else if (candidates)
        begin_epoch(partition, first_assigned(leadership, candidates));
}

/* A full replica leaves the ISR only while that keeps the minimum. Otherwise it stays, and takes
 * the batches already on their way into its reserve, so that their writers get an answer. */
static void shed_full_replicas(const struct metadata *metadata, struct meta_partition *partition)
{
    struct leadership *leadership = &partition->leadership;
    NODESET_FOREACH(id, leadership->isr & metadata->full & ~nodeset_of(leadership->leader)) {
        if (nodeset_count(leadership->isr) > metadata_min_isr(partition))
            change_isr(partition, leadership->isr & ~nodeset_of(id));
    }

    node_id roomy = first_assigned(leadership, leadership->isr & ~metadata->full);
    if (nodeset_has(metadata->full, leadership->leader) && roomy && !leadership->successor) {
        leadership->successor = roomy;
        leadership->partition_epoch++;
    }
}

void election_review(const struct metadata *metadata, struct meta_partition *partition)
{
    change_isr(partition, partition->leadership.isr & metadata->live);
    if (!partition->leadership.leader)
        elect(metadata, partition);
    shed_full_replicas(metadata, partition);
    assert_invariants(metadata, partition);
}

void election_begin(const struct metadata *metadata, struct meta_partition *partition)
{
    struct leadership *leadership = &partition->leadership;
    leadership->leader_epoch = leadership->unclean_epoch = NO_EPOCH;
    leadership->isr = leadership_replicas(leadership);
    election_review(metadata, partition);
}

void election_reset_replica(const struct metadata *metadata, struct meta_partition *partition,
                            node_id id, uint64_t replica_epoch, bool suspect)
{
    struct leadership *leadership = &partition->leadership;
    int slot = leadership_slot(leadership, id);
    assert(slot >= 0);
    leadership->replica_epochs[slot] = replica_epoch;
    leadership->partition_epoch++;

    change_isr(partition, leadership->isr & ~nodeset_of(id));
    if (suspect && nodeset_has(leadership->elr, id)) {
        leadership->elr &= ~nodeset_of(id);
        leadership->last_known |= nodeset_of(id);
    }
    election_review(metadata, partition);
}

void election_set_isr(const struct metadata *metadata, struct meta_partition *partition,
                      nodeset isr)
{
    assert(nodeset_has(isr, partition->leadership.leader));
    change_isr(partition, isr);
    election_review(metadata, partition);
}

void election_hand_over(const struct metadata *metadata, struct meta_partition *partition,
                        node_id id)
{
    assert(nodeset_has(partition->leadership.isr, id));
    begin_epoch(partition, id);
    election_review(metadata, partition);
}

void election_renew(const struct metadata *metadata, struct meta_partition *partition)
{
    partition->leadership.partition_epoch++;
    if (partition->leadership.leader)
        begin_epoch(partition, partition->leadership.leader);
    election_review(metadata, partition);
}

void election_forget(const struct metadata *metadata, struct meta_partition *partition,
                     nodeset gone)
{
    struct leadership *leadership = &partition->leadership;
    change_isr(partition, leadership->isr & ~gone);
    leadership->elr &= ~gone;
    leadership->last_known &= ~gone;
    if (!leadership->isr && !leadership->elr)
        leadership->last_known = leadership_replicas(leadership);
    if (nodeset_has(gone, leadership->chosen))
        leadership->chosen = 0;
    election_renew(metadata, partition);
}

void election_elect_recovered(const struct metadata *metadata, struct meta_partition *partition,
                              node_id id, bool unclean)
{
    struct leadership *leadership = &partition->leadership;
    assert(!leadership->leader && nodeset_has(metadata->live, id));

    /* This replica's log now defines what is committed, so no other is known to be complete. */
    if (unclean)
        leadership->elr = leadership->last_known = 0;
    leadership->unreconciled |= leadership_replicas(leadership);
    begin_epoch(partition, id);
    leadership->unclean_epoch = leadership->leader_epoch;
    assert_invariants(metadata, partition);
}
