#include "replication/partition/partition.h"

#include "replication/base/text.h"
#include "replication/partition/leader.h"

void partition_init(struct partition *partition, struct partition_host *host, uint32_t id)
{
    *partition = (struct partition){.host = host, .id = id, .led_epoch = NO_EPOCH};
    partition->leadership.leader_epoch = partition->leadership.unclean_epoch = NO_EPOCH;
}

static void stop_roles(struct partition *partition)
{
    if (partition->leader)
        leader_stop(partition->leader);
    partition->leader = NULL;
    follower_reset(partition);
}

static void review_roles(struct partition *partition)
{
    const struct leadership *leadership = &partition->leadership;
    if (partition->leader) {
        leader_update(partition->leader);
    } else if (partition->serving && leadership->leader == partition->host->self &&
               leadership->leader_epoch > partition->led_epoch) {
        assert(!partition->follower.session);
        partition->led_epoch = leadership->leader_epoch;
        partition->leader = leader_start(partition);
    }
    partition->host->wake(partition);
}

/* For the statistics, which leave out a partition's creation and what a starting node replays. */
static void count_change(struct partition *partition, const struct leadership *now)
{
    const struct leadership *old = &partition->leadership;
    if (!old->replica_count || !partition->host->registered)
        return;
    struct leadership_change change = {
        .time_ms = partition_wall_ms(partition),
        .partition = partition->id,
        .old_leader = old->leader,
        .new_leader = now->leader,
        .old_isr = old->isr,
        .new_isr = now->isr,
    };
    stats_leadership(&partition->stats, old, now);
    stats_change(&partition->host->stats, change);
}

void partition_update(struct partition *partition, const struct meta_partition *meta)
{
    assert(meta->id == partition->id);
    const struct leadership *old = &partition->leadership;
    bool new_leader = meta->leadership.leader != old->leader ||
                      meta->leadership.leader_epoch != old->leader_epoch;
    if (meta->leadership.partition_epoch != old->partition_epoch)
        count_change(partition, &meta->leadership);
    if (new_leader)
        stop_roles(partition);

    partition->leadership = meta->leadership;
    partition->settings = meta->settings;
    partition->importing = import_under_way(meta->import.state);
    if (partition->importing) { /* Its source rotates and expires for it. */
        uint64_t *value = partition->settings.value;
        value[SETTING_ROTATE_BYTES] = value[SETTING_ROTATE_MS] = 0;
        value[SETTING_RETENTION_BYTES] = value[SETTING_RETENTION_MS] = 0;
    }
    partition->min_isr = metadata_min_isr(meta);
    partition->out_of_space = metadata_out_of_space(partition->host->metadata, meta);

    review_roles(partition);
}

void partition_serve(struct partition *partition, bool serving)
{
    if (serving == partition->serving)
        return;
    assert(!serving || (partition->log && partition->host->registered));
    partition->serving = serving;
    if (!serving)
        stop_roles(partition);
    review_roles(partition);
}

void partition_close(struct partition *partition)
{
    partition->serving = false;
    stop_roles(partition);
}

void partition_on_message(struct partition *partition, node_id from, const struct message *message)
{
    switch (message->type) {
    case MESSAGE_DIVERGED:
    case MESSAGE_SESSION_END:
    case MESSAGE_APPEND:
        follower_on_message(partition, from, message);
        break;
    default:
        if (partition->leader && message->epoch == partition->leadership.leader_epoch)
            leader_on_message(partition->leader, from, message);
        else
            partition_refuse(partition->host, from, message, ERROR_RETRY);
    }
    partition->host->wake(partition);
}

void partition_on_link(struct partition *partition, node_id peer)
{
    if (partition->leader && leader_on_link(partition->leader, peer))
        partition->host->wake(partition);
    if (peer != partition->leadership.leader)
        return;

    follower_reset(partition);
    partition->host->wake(partition);
}

uint64_t partition_step(struct partition *partition)
{
    assert(partition->serving ? partition->log != NULL : !partition->leader);
    if (partition->leader)
        return leader_step(partition->leader);
    return partition->serving ? follower_step(partition) : NEVER;
}

bool partition_writable(const struct partition *partition)
{
    return partition->leadership.leader && !partition->out_of_space &&
           (partition_setting(partition, SETTING_ACKS) == ACKS_LEADER ||
            nodeset_count(partition->leadership.isr) >= partition->min_isr);
}

static int explain_no_leader(const struct partition *partition, int code, struct problem *problem)
{
    const struct leadership *leadership = &partition->leadership;
    nodeset missing = leadership->last_known & ~partition->host->metadata->live;
    if (leadership->leader_epoch == LEADER_EPOCH_MAX) {
        refusal_explain(REFUSAL_EPOCH_LIMIT, problem);
        return problem->code = code;
    }
    if (leadership->elr)
        problem_set(
            problem, code,
            "no leader: every replica known to hold all committed records is down (node %s)",
            metadata_nodes_text(partition->host->metadata, leadership->elr).text);
    else
        problem_set(problem, code,
                    "no leader: the in-sync replicas lost power or were damaged, and any may hold "
                    "the newest lines; waiting for node %s",
                    metadata_nodes_text(partition->host->metadata,
                                        missing ? missing : leadership->last_known)
                        .text);
    return problem_remedy(problem, "bring them back, or accept losing what only they hold with "
                                   "'isrfs elect --unclean'");
}

int partition_explain_outage(const struct partition *partition, bool rotating, int code,
                             struct problem *problem)
{
    const struct leadership *leadership = &partition->leadership;
    const struct partition_host *host = partition->host;
    nodeset replicas = leadership_replicas(leadership);

    if (!host->registered) {
        problem_set(problem, code, "this node has not reached a controller since it started");
        return problem_remedy(problem, "start a majority of the voters in .cluster/nodes");
    }
    if (!leadership->leader)
        return explain_no_leader(partition, code, problem);
    if (partition->out_of_space || code == -ENOSPC) {
        nodeset full = replicas & host->metadata->full;
        problem_set(problem, code,
                    "the disk of node %s is down to disk.reserve.bytes, or out of inodes",
                    metadata_nodes_text(partition->host->metadata,
                                        full ? full : nodeset_of(leadership->leader))
                        .text);
        return problem_remedy(problem, "remove files or add space; appends resume by themselves");
    }
    if (nodeset_count(leadership->isr) < partition->min_isr) {
        problem_set(problem, code, "too few in-sync replicas: the ISR is %s, and the minimum is %u",
                    metadata_nodes_text(partition->host->metadata, leadership->isr).text,
                    partition->min_isr);
        return problem_remedy(
            problem, "bring back node %s, or lower min.insync.replicas",
            metadata_nodes_text(partition->host->metadata, replicas & ~leadership->isr).text);
    }
    if (rotating) {
        problem_set(problem, code, "the leader, node %u, waits until a controller ends a rotation",
                    metadata_number(partition->host->metadata, leadership->leader));
        return problem_remedy(problem, "bring back a majority of the voters in .cluster/nodes");
    }
    if (!nodeset_has(host->linked, leadership->leader))
        problem_set(problem, code, "the leader, node %u, cannot be reached",
                    metadata_number(partition->host->metadata, leadership->leader));
    else
        problem_set(
            problem, code,
            "the leader, node %u, has not answered yet: it or its ISR (%s) is slow or stuck",
            metadata_number(partition->host->metadata, leadership->leader),
            metadata_nodes_text(partition->host->metadata, leadership->isr).text);
    return problem_remedy(problem, "see .cluster/nodes and .state/replicas, and check the network");
}
