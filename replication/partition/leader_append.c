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

static struct delayed_reply *hold(struct leader *leader, struct delayed_reply **list, node_id node,
                                  uint64_t offset, const struct message *reply)
{
    struct delayed_reply *delayed = memory_resize(NULL, sizeof *delayed);
    *delayed = (struct delayed_reply){.node = node, .offset = offset, .reply = *reply};
    delayed->expiry_ms = partition_now(leader->partition) +
                         partition_setting(leader->partition, SETTING_DELIVERY_TIMEOUT_MS);
    DL_APPEND(*list, delayed);
    return delayed;
}

static void drop(struct delayed_reply **list, struct delayed_reply *delayed)
{
    DL_DELETE(*list, delayed);
    free(delayed);
}

static void release(struct leader *leader, struct delayed_reply **list,
                    struct delayed_reply *delayed)
{
    /* HW goes first, so that the writer's host can show the lines without asking. */
    follower_session_push_hw(leader, delayed->node);
    partition_send(leader->partition, delayed->node, &delayed->reply);
    drop(list, delayed);
}

void leader_append_release(struct leader *leader, uint64_t now_ms)
{
    const struct progress *progress = &leader->progress;
    while (leader->commits && leader->commits->offset <= progress->hw)
        release(leader, &leader->commits, leader->commits);

    struct delayed_reply *delayed;
    struct delayed_reply *next;
    DL_FOREACH_SAFE(leader->syncs, delayed, next) {
        uint64_t reached =
            delayed->durable ? MIN(progress->hw, progress->flushed_mark) : progress->hw;
        if (reached < delayed->offset && now_ms < delayed->expiry_ms)
            continue;
        if (reached < delayed->offset)
            delayed->reply.reply.error = ERROR_RETRY;
        release(leader, &leader->syncs, delayed);
    }
}

static void forget(struct delayed_reply **list, nodeset nodes)
{
    struct delayed_reply *delayed;
    struct delayed_reply *next;
    DL_FOREACH_SAFE(*list, delayed, next) {
        if (nodeset_has(nodes, delayed->node))
            drop(list, delayed);
    }
}

void leader_append_forget(struct leader *leader, nodeset nodes)
{
    forget(&leader->commits, nodes);
    forget(&leader->syncs, nodes);
}

/* Whether a new batch may go into the log now. */
static enum error_code admit(const struct leader *leader, bool await_commit)
{
    const struct partition *partition = leader->partition;
    struct partition_host *host = partition->host;
    const struct log_state *state = log_state(partition->log);
    host->review_space(host);
    if (host->disk_full || partition->out_of_space)
        return ERROR_FULL;
    if (leader->broken || leader->successor_ms || leader->transfer.paused_ms || host->leaving ||
        host->disk_in_doubt || !state->settled || state->failure)
        return ERROR_RETRY;

    nodeset roomy = leader->progress.isr & ~host->metadata->full;
    return await_commit && nodeset_count(roomy) < partition->min_isr ? ERROR_RETRY : ERROR_NONE;
}

static enum error_code probe(const struct leader *leader, bool await_commit)
{
    bool moving =
        leader->progress.hw == leader->progress.leo ||
        (leader->advanced_ms && partition_now(leader->partition) < leader->advanced_ms + MOVING_MS);
    return await_commit && !moving ? ERROR_RETRY : admit(leader, await_commit);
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
    follower_session_offer(leader, &batch, payload);
    bool overlaps = leader->progress.hw < leader->progress.leo;
    if (payload.size >= PUSH_BYTES_MIN || !(overlaps || leader->overlapped))
        host->push(host);
    leader->overlapped = overlaps;
    if (partition_store(partition, &batch, payload.data) < 0) {
        leader->broken = true;
        return false;
    }
    progress_on_append(&leader->progress, batch_end(&batch), partition_now(partition));
    rotation_barrier_on_append(leader, &batch);
    return true;
}

/* A producer's batches enter the log in order. A gap is allowed only where the producer has given
 * up: below `floor`. So if the log holds a later batch, it holds each one still being retried. */
static enum error_code judge(const struct leader *leader, const struct meta_node *sender,
                             const struct produce_message *produce, const struct meta_file *file,
                             uint64_t last_sequence)
{
    if (!file || file->partition->id != leader->partition->id)
        return ERROR_NO_FILE;
    if (produce->sequence != last_sequence + 1 && produce->sequence != produce->floor)
        return ERROR_RETRY;

    /* A batch of the lock's next holder is read only once the metadata here is as new as that
     * holder's. So whatever passes this test lies before the next holder's lines. */
    if (produce->fencing_token && produce->fencing_token != sender->fencing_token)
        return ERROR_LOCK_LOST;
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

bool leader_append_on_produce(struct leader *leader, node_id from, const struct message *message,
                              bool may_wait)
{
    struct partition *partition = leader->partition;
    const struct produce_message *produce = &message->produce;
    const struct meta_node *sender = partition->host->metadata->nodes[from];
    const struct meta_file *file = rotation_chain_live(partition->host->metadata, produce->chain);
    uint64_t last_sequence = log_last_sequence(partition->log, from, produce->incarnation);
    bool duplicate = produce->sequence && produce->sequence <= last_sequence;

    enum error_code error = ERROR_NONE;
    if (!sender || sender->incarnation != produce->incarnation)
        error = ERROR_RETRY;
    else if (!produce->sequence)
        error = probe(leader, produce->await_commit);
    else if (!duplicate)
        error = judge(leader, sender, produce, file, last_sequence);

    bool appending = error == ERROR_NONE && produce->sequence && !duplicate;
    if (appending && rotation_barrier_bars(leader, file, message->payload.size)) {
        if (may_wait)
            return false;
        error = leader->barrier.proposed_ms ? ERROR_ROTATING : ERROR_RETRY;
    }
    if (error != ERROR_NONE || !produce->sequence) {
        leader_refuse(partition->host, from, message, error);
        return true;
    }

    /* A failed append gets no reply: a follower may have the batch, and the next epoch tells. */
    if (duplicate || append(leader, from, message, file->id))
        acknowledge(leader, from, produce);
    return true;
}

void leader_append_on_sync(struct leader *leader, node_id from, const struct message *message)
{
    const struct request_message *sync = &message->request;
    if (!partition_holds(leader->partition, sync->point)) {
        leader_refuse(leader->partition->host, from, message, ERROR_LACKING);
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
