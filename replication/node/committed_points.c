#include "replication/node/committed_points.h"

#include "replication/node/node.h"
#include "replication/replica/replica.h"

enum { ENTRY_BYTES = 16 }; /* A partition's id and a point. */

/* An unclean election may have undone what was committed before it. */
static bool still_counts(const struct local_partition *local, struct log_point point)
{
    return point.end > 0 && point.epoch >= MAX(local->partition.leadership.unclean_epoch, 0);
}

void committed_points_encode(struct node *node, node_id peer, struct codec *codec)
{
    for (struct local_partition *local = node->runtime.partitions; local; local = local->hh.next) {
        struct partition *partition = &local->partition;
        if (local->removed || !partition->log || leadership_slot(&partition->leadership, peer) < 0)
            continue;
        struct log_point point = partition_point(partition, log_state(partition->log)->hw);
        if (still_counts(local, point)) {
            codec_u32(codec, &partition->id);
            message_code_point(codec, &point);
        }
    }
}

bool committed_points_learn(struct node *node, node_id peer, uint64_t index, struct slice bytes)
{
    if (bytes.size == 0 || bytes.size % ENTRY_BYTES != 0)
        return bytes.size == 0;
    struct committed_points *points = &node->committed_points;
    points->senders |= nodeset_of(peer);
    points->indexes[peer] = index;
    points->points[peer].size = 0;
    buffer_append(&points->points[peer], bytes.data, bytes.size);
    node->runtime.again = true;
    return true;
}

static void for_each_lacking(struct node *node, node_id peer,
                             void (*visit)(struct local_partition *local))
{
    struct codec codec = codec_decoder(buffer_slice(&node->committed_points.points[peer]));
    while (codec.input.size > 0) {
        uint32_t id;
        struct log_point point;
        codec_u32(&codec, &id);
        message_code_point(&codec, &point);
        if (codec.failed)
            return;
        struct local_partition *local = local_partition_find(&node->runtime, id);
        if (local && local->partition.log && still_counts(local, point) &&
            !partition_holds(&local->partition, point))
            visit(local);
    }
}

static void mark_lacking(struct local_partition *local)
{
    local->replica->replica_log.lacks_committed = true;
}

void committed_points_mark_lacking(struct node *node)
{
    NODESET_FOREACH(peer, node->committed_points.senders)
        for_each_lacking(node, peer, mark_lacking);
}

static void suspect_if_eligible(struct local_partition *local)
{
    const struct leadership *leadership = &local->partition.leadership;
    if (!nodeset_has(leadership->isr | leadership->elr, local->runtime->host.self) ||
        !replica_log_healthy(local->replica))
        return;
    struct problem problem;
    problem_set(&problem, -EIO,
                "this node's replica lacks committed records, as an old copy would");
    problem_remedy(&problem, "they are copied again from another replica");
    errors_report(local, 0, &problem);
    replica_log_mark_suspect(local->replica);
    replica_review_serving(local->replica);
}

void committed_points_step(struct node *node)
{
    struct committed_points *points = &node->committed_points;
    NODESET_FOREACH(peer, node->runtime.host.registered ? points->senders : 0) {
        /* Older metadata may have this node in an ISR that has since gone on without it. */
        if (node->runtime.metadata->index < points->indexes[peer])
            continue;
        for_each_lacking(node, peer, suspect_if_eligible);
        buffer_free(&points->points[peer]);
        points->senders &= ~nodeset_of(peer);
    }
}

void committed_points_free(struct committed_points *points)
{
    NODESET_FOREACH(peer, points->senders)
        buffer_free(&points->points[peer]);
}
