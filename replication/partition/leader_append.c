/* The leader's side of writes: it numbers and stores batches, drops duplicates, and holds each
 * reply until the batch is as safe as its writer asked. */
#include <utlist.h>

#include "replication/base/checksum.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/partition/leader.h"
#include "replication/partition/records.h"

enum {
    /* A batch this large is worth a system call of its own, to let the followers store it while we
     * do. So is a lone writer's, which has nothing to share one with. */
    PUSH_BYTES_MIN = 16 * KIB,

    /* HW is taken to be moving if it moved this recently. */
    MOVING_MS = 1000,
};

static struct waiter *hold(struct leader *leader, struct waiter **list, node_id node,
                           uint64_t offset, const struct message *reply)
{
    struct waiter *waiter = memory_resize(NULL, sizeof *waiter);
    *waiter = (struct waiter){.node = node, .offset = offset, .reply = *reply};
    waiter->expiry_ms = partition_now(leader->partition) +
                        partition_setting(leader->partition, SETTING_DELIVERY_TIMEOUT_MS);
    DL_APPEND(*list, waiter);
    return waiter;
}

static void drop(struct waiter **list, struct waiter *waiter)
{
    DL_DELETE(*list, waiter);
    free(waiter);
}

static void release(struct leader *leader, struct waiter **list, struct waiter *waiter)
{
    /* HW goes first, so that the writer's host can show the lines without asking. */
    stream_push_hw(leader, waiter->node);
    partition_send(leader->partition, waiter->node, &waiter->reply);
    drop(list, waiter);
}

void intake_release(struct leader *leader, uint64_t now_ms)
{
    const struct progress *progress = &leader->progress;
    while (leader->commits && leader->commits->offset <= progress->hw)
        release(leader, &leader->commits, leader->commits);

    struct waiter *waiter;
    struct waiter *next;
    DL_FOREACH_SAFE(leader->syncs, waiter, next) {
        uint64_t reached =
            waiter->durable ? MIN(progress->hw, progress->flushed_mark) : progress->hw;
        if (reached < waiter->offset && now_ms < waiter->expiry_ms)
            continue;
        if (reached < waiter->offset)
            waiter->reply.reply.verdict = VERDICT_RETRY;
        release(leader, &leader->syncs, waiter);
    }
}

static void forget(struct waiter **list, nodeset nodes)
{
    struct waiter *waiter;
    struct waiter *next;
    DL_FOREACH_SAFE(*list, waiter, next) {
        if (nodeset_has(nodes, waiter->node))
            drop(list, waiter);
    }
}

void intake_forget(struct leader *leader, nodeset nodes)
{
    forget(&leader->commits, nodes);
    forget(&leader->syncs, nodes);
}

/* Whether a new batch may go into the log now. */
static enum verdict admit(const struct leader *leader, bool await_commit)
{
    const struct partition *partition = leader->partition;
    struct partition_host *host = partition->host;
    const struct log_state *state = log_state(partition->log);
    host->review_space(host);
    if (host->disk_full || partition->out_of_space)
        return VERDICT_FULL;
    if (leader->broken || leader->successor_ms || leader->succession.paused_ms || host->leaving ||
        host->disk_in_doubt || !state->settled || state->failure)
        return VERDICT_RETRY;

    nodeset roomy = leader->progress.isr & ~host->metadata->full;
    return await_commit && nodeset_count(roomy) < partition->min_isr ? VERDICT_RETRY : VERDICT_DONE;
}

static enum verdict probe(const struct leader *leader, bool await_commit)
{
    bool moving =
        leader->progress.hw == leader->progress.leo ||
        (leader->advanced_ms && partition_now(leader->partition) < leader->advanced_ms + MOVING_MS);
    return await_commit && !moving ? VERDICT_RETRY : admit(leader, await_commit);
}

/* The followers are sent the batch first. Returns whether this log has it too. */
static bool append(struct leader *leader, node_id from, const struct message *message,
                   uint64_t file)
{
    struct partition *partition = leader->partition;
    struct partition_host *host = partition->host;
    const struct produce_message *produce = &message->produce;
    struct slice payload = message->payload;
    struct batch batch = {
        .record_count = produce->one_record ? 1 : records_count(payload),
        .epoch = leader->epoch,
        .time_ms = partition_wall_ms(partition),
        .file = file,
        .length = (uint32_t)payload.size,
        .checksum = checksum(0, payload.data, payload.size),
        .flags = produce->one_record ? BATCH_ONE_RECORD : 0,
        .producer = from,
        .incarnation = produce->incarnation,
        .sequence = produce->sequence,
    };
    log_place(partition->log, &batch);

    if (produce->flush_now)
        leader->flush_to = batch_end(&batch);
    stream_offer(leader, &batch, payload);
    bool overlaps = leader->progress.hw < leader->progress.leo;
    if (payload.size >= PUSH_BYTES_MIN || !(overlaps || leader->overlapped))
        host->push(host);
    leader->overlapped = overlaps;
    if (partition_store(partition, &batch, payload.data) < 0) {
        leader->broken = true;
        return false;
    }
    progress_on_append(&leader->progress, batch_end(&batch), partition_now(partition));
    gate_on_append(leader, &batch);
    return true;
}

/* A producer's batches enter the log in order. A gap is allowed only where the producer has given
 * up: below `floor`. So if the log holds a later batch, it holds each one still being retried. */
static enum verdict judge(const struct leader *leader, const struct meta_node *sender,
                          const struct produce_message *produce, const struct meta_file *file,
                          uint64_t last_sequence)
{
    if (!file || file->partition->id != leader->partition->id)
        return VERDICT_NO_FILE;
    if (produce->sequence != last_sequence + 1 && produce->sequence != produce->floor)
        return VERDICT_RETRY;

    /* A batch of the lock's next holder is read only once the metadata here is as new as that
     * holder's. So whatever passes this test lies before the next holder's lines. */
    if (produce->fencing_token && produce->fencing_token != sender->fencing_token)
        return VERDICT_LOCK_LOST;
    return admit(leader, produce->await_commit);
}

static void acknowledge(struct leader *leader, node_id from, const struct produce_message *produce)
{
    struct partition *partition = leader->partition;
    struct message reply = {
        .type = MESSAGE_PRODUCED,
        .epoch = leader->epoch,
        .produce =
            {
                .incarnation = produce->incarnation,
                .sequence = produce->sequence,
                .point = partition_point(partition, leader->progress.leo),
                .earlier_lost = !partition_holds(partition, produce->point),
            },
    };
    if (produce->await_commit)
        hold(leader, &leader->commits, from, leader->progress.leo, &reply);
    else
        partition_send(partition, from, &reply);
}

bool intake_on_produce(struct leader *leader, node_id from, const struct message *message,
                       bool may_wait)
{
    struct partition *partition = leader->partition;
    const struct produce_message *produce = &message->produce;
    const struct meta_node *sender = partition->host->metadata->nodes[from];
    const struct meta_file *file = lineage_live(partition->host->metadata, produce->lineage);
    uint64_t last_sequence = log_last_sequence(partition->log, from, produce->incarnation);
    bool duplicate = produce->sequence && produce->sequence <= last_sequence;

    enum verdict verdict = VERDICT_DONE;
    if (!sender || sender->incarnation != produce->incarnation)
        verdict = VERDICT_RETRY;
    else if (!produce->sequence)
        verdict = probe(leader, produce->await_commit);
    else if (!duplicate)
        verdict = judge(leader, sender, produce, file, last_sequence);

    bool appending = verdict == VERDICT_DONE && produce->sequence && !duplicate;
    if (appending && gate_bars(leader, file, message->payload.size)) {
        if (may_wait)
            return false;
        verdict = leader->gate.proposed_ms ? VERDICT_ROTATING : VERDICT_RETRY;
    }
    if (verdict != VERDICT_DONE || !produce->sequence) {
        leader_refuse(partition->host, from, message, verdict);
        return true;
    }

    /* A failed append gets no reply: a follower may have the batch, and the next epoch tells. */
    if (duplicate || append(leader, from, message, file->id))
        acknowledge(leader, from, produce);
    return true;
}

void intake_on_sync(struct leader *leader, node_id from, const struct message *message)
{
    const struct request_message *sync = &message->request;
    if (!partition_holds(leader->partition, sync->point)) {
        leader_refuse(leader->partition->host, from, message, VERDICT_LACKING);
        return;
    }

    /* A descriptor that wrote nothing syncs all that can be read. */
    const struct progress *progress = &leader->progress;
    uint64_t offset = sync->point.end ? sync->point.end : MAX(progress->hw, progress->epoch_start);
    struct message reply = {.type = MESSAGE_REPLY, .reply = {.id = sync->id}};
    hold(leader, &leader->syncs, from, offset, &reply)->durable = sync->durable;
    if (sync->durable)
        leader->flush_to = MAX(leader->flush_to, offset);
}
