#include "replication/partition/leader_append.h"

#include <utlist.h>

#include "replication/base/checksum.h"
#include "replication/metadata/client_table.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/partition/leader.h"
#include "replication/partition/records.h"

enum {
    /* Batches normally leave together at the end of the turn, in one system call. One this large
     * is sent at once, so that the followers store it while we do. So is the batch of a lone
     * writer, since no other would join it. */
    SEND_NOW_BYTES_MIN = 16 * KIB,

    /* HW is taken to be moving if it moved this recently. */
    MOVING_MS = 1000,

    /* Beyond this, batches are refused instead of held at the rotation barrier. */
    WAITING_BYTES_MAX = 16 * MIB,

    /* So many of those are searched for other files that are due. */
    LOOKAHEAD_BATCHES = 4 * ROTATION_FILES_MAX,
};

/* A reply that is held until HW, or the flushed mark too, reaches `offset`. */
struct delayed_reply {
    struct delayed_reply *prev, *next;
    node_id node;
    uint64_t offset;
    bool durable;
    uint64_t expiry_ms; /* For a sync: its sender has given up by then. */
    struct message reply;
};

struct waiting_batch {
    struct waiting_batch *prev, *next;
    node_id from;
    struct message message; /* Its payload follows. */
};

/* Delayed replies */

static void delay_reply(struct leader *leader, struct delayed_reply **list, node_id node,
                        uint64_t offset, bool durable, const struct message *reply)
{
    assert(offset <= leader->progress.leo);
    struct delayed_reply *delayed = memory_resize(NULL, sizeof *delayed);
    *delayed =
        (struct delayed_reply){.node = node, .offset = offset, .durable = durable, .reply = *reply};
    delayed->expiry_ms = partition_now(leader->partition) +
                         partition_setting(leader->partition, SETTING_DELIVERY_TIMEOUT_MS);
    DL_APPEND(*list, delayed);
    leader->partition->host->count_waiting(leader->partition->host, node, sizeof *delayed);
    if (durable)
        leader->flush_to = MAX(leader->flush_to, offset);
}

static void drop_reply(struct leader *leader, struct delayed_reply **list,
                       struct delayed_reply *delayed)
{
    struct partition_host *host = leader->partition->host;
    host->count_waiting(host, delayed->node, -(ssize_t)sizeof *delayed);
    DL_DELETE(*list, delayed);
    free(delayed);
}

static void release(struct leader *leader, struct delayed_reply **list,
                    struct delayed_reply *delayed)
{
    /* HW goes first, so that the writer's host can show the lines without asking. */
    follower_session_push_hw(leader, delayed->node);
    partition_send(leader->partition, delayed->node, &delayed->reply);
    drop_reply(leader, list, delayed);
}

static bool is_reached(const struct progress *progress, const struct delayed_reply *delayed)
{
    return delayed->offset <= progress->hw &&
           (!delayed->durable || delayed->offset <= progress->flushed_mark);
}

void leader_append_release(struct leader *leader, uint64_t now_ms)
{
    const struct progress *progress = &leader->progress;
    while (leader->append.commits && is_reached(progress, leader->append.commits))
        release(leader, &leader->append.commits, leader->append.commits);

    struct delayed_reply *delayed;
    struct delayed_reply *next;
    DL_FOREACH_SAFE(leader->append.syncs, delayed, next) {
        bool reached = is_reached(progress, delayed);
        if (!reached && now_ms < delayed->expiry_ms)
            continue;
        if (!reached)
            delayed->reply.reply.error = ERROR_RETRY;
        release(leader, &leader->append.syncs, delayed);
    }
}

static void drop_replies(struct leader *leader, struct delayed_reply **list, node_id peer)
{
    struct delayed_reply *delayed;
    struct delayed_reply *next;
    DL_FOREACH_SAFE(*list, delayed, next) {
        if (peer == EVERY_PEER || peer == delayed->node)
            drop_reply(leader, list, delayed);
    }
}

/* Appending */

static producer_id producer_of(const struct message *message)
{
    producer_id id = message->produce.producer;
    return message->client ? producer_id_of_client(message->client, id) : id;
}

/* The mount that sent a batch, as the metadata has it. */
struct sender {
    bool known;
    uint32_t incarnation;
    uint64_t fencing_token;
};

static struct sender sender_of(const struct metadata *metadata, node_id from,
                               const struct message *message)
{
    if (message->client) {
        const struct meta_session *session =
            client_table_session(metadata, message->client, message->mount_id);
        return session ? (struct sender){true, session->incarnation, session->fencing_token}
                       : (struct sender){0};
    }
    const struct meta_node *node = metadata->nodes[from];
    return node ? (struct sender){true, node->incarnation, node->fencing_token}
                : (struct sender){0};
}

/* A spool deletes the lines that are acknowledged, and no descriptor is left to hear of their loss.
 * So they are acknowledged only once they are flushed. Nothing else numbers its bytes. */
static bool awaits_flush(const struct produce_message *produce)
{
    return produce->numbers_bytes;
}

enum error_code leader_append_admit(const struct leader *leader, bool await_commit)
{
    const struct partition *partition = leader->partition;
    struct partition_host *host = partition->host;
    const struct log_state *state = log_state(partition->log);
    host->review_space(host);
    if (host->disk_full || partition->out_of_space)
        return ERROR_FULL;
    if (leader->broken || leader->successor_ms || leader->transfer.paused_ms || host->leaving ||
        host->disk_in_doubt || !state->appendable || state->failure)
        return ERROR_RETRY;

    nodeset roomy = leader->progress.isr & ~host->metadata->full;
    return await_commit && nodeset_count(roomy) < partition->min_isr ? ERROR_RETRY : ERROR_NONE;
}

static bool exceeds_quota(const struct partition *partition, uint64_t size)
{
    uint64_t quota = partition_setting(partition, SETTING_QUOTA_BYTES);
    return quota && size && log_file_bytes(partition->log) + size > quota;
}

/* Answers a write without a payload, which asks whether a real one would succeed. */
static enum error_code probe(const struct leader *leader, const struct produce_message *produce)
{
    if (exceeds_quota(leader->partition, produce->probed_bytes))
        return ERROR_QUOTA;
    bool await_commit = produce->await_commit;
    uint64_t now_ms = partition_now(leader->partition);
    bool moving = leader->progress.hw == leader->progress.leo ||
                  (leader->advanced_ms && now_ms < leader->advanced_ms + MOVING_MS) ||
                  progress_awaits_link(&leader->progress, now_ms);
    return await_commit && !moving ? ERROR_RETRY : leader_append_admit(leader, await_commit);
}

/* The followers are sent the batch first, so that their disks work while this one does. */
bool leader_append_store(struct leader *leader, struct batch *batch, struct slice payload)
{
    struct partition *partition = leader->partition;
    log_place(partition->log, batch);
    assert(!leader->broken && batch->base_offset == leader->progress.leo);

    follower_session_offer(leader, batch, payload);
    bool overlaps = leader->progress.hw < leader->progress.leo;
    if (payload.size >= SEND_NOW_BYTES_MIN || !(overlaps || leader->append.overlapped))
        partition->host->send_now(partition->host);
    leader->append.overlapped = overlaps;
    if (partition_store(partition, batch, payload.data) < 0) {
        leader->broken = true;
        return false;
    }
    progress_on_append(&leader->progress, batch_end(batch), partition_now(partition));
    rotation_barrier_on_append(leader, batch);
    return true;
}

static bool append(struct leader *leader, node_id from, const struct message *message,
                   struct slice payload, uint64_t file)
{
    const struct produce_message *produce = &message->produce;
    struct partition *partition = leader->partition;
    struct batch batch = {
        .record_count = produce->one_record ? 1 : records_count(payload),
        .epoch = leader->epoch,
        .time_ms = partition_wall_ms(partition),
        .file = file,
        .length = (uint32_t)payload.size,
        .checksum = checksum(0, payload.data, payload.size),
        .flags = produce->one_record ? BATCH_ONE_RECORD : 0,
        .origin =
            message->client ? message->client : metadata_number(partition->host->metadata, from),
        .producer = producer_of(message),
        .sequence = produce->sequence,
    };
    if (produce->flush_now || awaits_flush(produce))
        leader->flush_to = leader->progress.leo + batch.record_count;
    return leader_append_store(leader, &batch, payload);
}

static uint64_t first_sequence(const struct message *message)
{
    const struct produce_message *produce = &message->produce;
    return produce->sequence + 1 - (produce->numbers_bytes ? message->payload.size : 1);
}

/* What the log lacks of a batch that is no duplicate. */
static struct slice new_bytes(const struct message *message, uint64_t last_sequence)
{
    uint64_t first = first_sequence(message);
    size_t known = first <= last_sequence ? last_sequence + 1 - first : 0;
    return (struct slice){message->payload.data + known, message->payload.size - known};
}

/* A producer's batches enter the log in order. A gap is allowed only where the producer has given
 * up, which is below `floor`. If the log ends with its batch 4, batch 7 is taken only with a floor
 * of 7. So a batch that is still being retried, and is not above the last one, is in the log. */
static enum error_code check_batch(const struct leader *leader, const struct sender *sender,
                                   const struct message *message, const struct meta_file *file,
                                   uint64_t last_sequence)
{
    const struct produce_message *produce = &message->produce;
    uint64_t first = first_sequence(message);
    if (!file || file->partition->id != leader->partition->id)
        return ERROR_NO_FILE;
    if (leader->partition->importing)
        return ERROR_DENIED;

    /* Before the order, so that the batches behind one that is refused fail at once too. */
    if (exceeds_quota(leader->partition, new_bytes(message, last_sequence).size))
        return ERROR_QUOTA;
    if (first > last_sequence + 1 && first != produce->floor)
        return ERROR_RETRY;
    if (!last_sequence && produce->doubtful_since_ms &&
        log_may_have_forgotten(leader->partition->log, message->client, produce->doubtful_since_ms))
        return ERROR_UNKNOWN_PRODUCER;

    /* The lock's next holder sends its metadata index, and this node applies that far before it
     * reads the batch. By then the old token is void, so the old holder's lines cannot follow. */
    if (produce->fencing_token && produce->fencing_token != sender->fencing_token)
        return ERROR_LOCK_LOST;
    return leader_append_admit(leader, produce->await_commit);
}

/* A duplicate waits for HW as a new batch does, since the first copy may not be committed yet. Its
 * offset is not known, so both wait for the present LEO. */
static void acknowledge(struct leader *leader, node_id from, const struct produce_message *produce)
{
    struct partition *partition = leader->partition;
    struct message reply = {
        .type = MESSAGE_PRODUCED,
        .epoch = leader->epoch,
        .produce =
            {
                .incarnation = produce->incarnation,
                .producer = produce->producer,
                .sequence = produce->sequence,
                .point = partition_point(partition, leader->progress.leo),
                .earlier_lost = !partition_holds(partition, produce->point),
            },
    };
    const struct delayed_reply *commits = leader->append.commits;
    assert(!commits || commits->prev->offset <= leader->progress.leo);
    if (produce->await_commit) {
        delay_reply(leader, &leader->append.commits, from, leader->progress.leo,
                    awaits_flush(produce), &reply);
    } else {
        leader->append.acknowledged = leader->progress.leo;
        partition_send(partition, from, &reply);
    }
}

/* Appends, acknowledges or refuses a batch. Returns false, having done none of these, if the
 * rotation barrier bars it and it `may_wait`. */
static bool try_produce(struct leader *leader, node_id from, const struct message *message,
                        bool may_wait)
{
    struct partition *partition = leader->partition;
    const struct produce_message *produce = &message->produce;
    struct sender sender = sender_of(partition->host->metadata, from, message);
    const struct meta_file *file = rotation_chain_live(partition->host->metadata, produce->chain);
    uint64_t last_sequence = log_last_sequence(partition->log, producer_of(message));
    bool duplicate = produce->sequence && produce->sequence <= last_sequence;

    enum error_code error = ERROR_NONE;
    if (!sender.known || sender.incarnation != produce->incarnation)
        error = ERROR_RETRY;
    else if (!produce->sequence)
        error = probe(leader, produce);
    else if (!duplicate)
        error = check_batch(leader, &sender, message, file, last_sequence);

    bool appending = error == ERROR_NONE && produce->sequence && !duplicate;
    if (appending && rotation_barrier_bars(leader, file, message->payload.size)) {
        if (may_wait)
            return false;
        error = leader->barrier.proposed_ms ? ERROR_ROTATING : ERROR_RETRY;
    }
    if (error != ERROR_NONE || !produce->sequence) {
        partition_refuse(partition->host, from, message, error);
        return true;
    }

    /* A failed append gets no reply. A follower may have the batch, so only the next epoch's leader
     * can say whether it was stored. */
    if (duplicate || append(leader, from, message, new_bytes(message, last_sequence), file->id))
        acknowledge(leader, from, produce);
    return true;
}

/* Batches that wait at the rotation barrier */

static bool is_worth_waiting(const struct leader *leader)
{
    return !leader->barrier.files ||
           partition_now(leader->partition) < rotation_barrier_wait_deadline_ms(leader);
}

static void add_waiting(struct leader_append *state, node_id from, const struct message *message)
{
    struct slice payload = message->payload;
    struct waiting_batch *batch = memory_resize(NULL, sizeof *batch + payload.size);
    *batch = (struct waiting_batch){.from = from, .message = *message};
    if (payload.size)
        batch->message.payload.data = memcpy(batch + 1, payload.data, payload.size);
    DL_APPEND(state->waiting, batch);
    state->waiting_bytes += sizeof *batch + payload.size;
}

static void drop_waiting(struct leader_append *state, struct waiting_batch *batch)
{
    DL_DELETE(state->waiting, batch);
    state->waiting_bytes -= sizeof *batch + batch->message.payload.size;
    assert(!state->waiting == !state->waiting_bytes);
    free(batch);
}

void leader_append_on_produce(struct leader *leader, node_id from, const struct message *message)
{
    /* While any batch waits, later ones queue behind it, to keep each producer's in order. */
    struct leader_append *state = &leader->append;
    bool may_wait = state->waiting_bytes < WAITING_BYTES_MAX && is_worth_waiting(leader);
    if ((state->waiting && may_wait) || !try_produce(leader, from, message, may_wait))
        add_waiting(state, from, message);
}

/* The files of the next batches are rotated together with that of the first, if they are due. */
static void gather_due_files(struct leader *leader)
{
    const struct waiting_batch *batch = leader->append.waiting;
    for (size_t i = 0; batch && i < LOOKAHEAD_BATCHES; i++, batch = batch->next) {
        const struct produce_message *produce = &batch->message.produce;
        const struct meta_file *file =
            rotation_chain_live(leader->partition->host->metadata, produce->chain);
        if (file && file->partition->id == leader->partition->id &&
            produce->sequence >
                log_last_sequence(leader->partition->log, producer_of(&batch->message)))
            rotation_barrier_bars(leader, file, batch->message.payload.size);
    }
    rotation_barrier_shut_due(leader);
}

uint64_t leader_append_resume(struct leader *leader)
{
    struct leader_append *state = &leader->append;
    while (state->waiting && try_produce(leader, state->waiting->from, &state->waiting->message,
                                         is_worth_waiting(leader)))
        drop_waiting(state, state->waiting);
    if (leader->barrier.gathering)
        gather_due_files(leader);

    assert(!state->waiting || leader->barrier.files);
    return state->waiting ? rotation_barrier_wait_deadline_ms(leader) : NEVER;
}

void leader_append_forget(struct leader *leader, node_id peer)
{
    drop_replies(leader, &leader->append.commits, peer);
    drop_replies(leader, &leader->append.syncs, peer);

    struct waiting_batch *batch;
    struct waiting_batch *next;
    DL_FOREACH_SAFE(leader->append.waiting, batch, next) {
        if (peer == EVERY_PEER || peer == batch->from)
            drop_waiting(&leader->append, batch);
    }
}

/* Syncs */

void leader_append_reply_at(struct leader *leader, node_id node, uint64_t offset, bool durable,
                            const struct message *reply)
{
    delay_reply(leader, &leader->append.syncs, node, offset, durable, reply);
}

void leader_append_on_sync(struct leader *leader, node_id from, const struct message *message)
{
    const struct request_message *sync = &message->request;
    if (!partition_holds(leader->partition, sync->point)) {
        partition_refuse(leader->partition->host, from, message, ERROR_LACKING);
        return;
    }

    /* A descriptor that wrote nothing syncs all that anyone can have read. An earlier leader may
     * have shown records up to the start of this epoch. */
    const struct progress *progress = &leader->progress;
    uint64_t offset = sync->point.end ? sync->point.end : MAX(progress->hw, progress->epoch_start);
    struct message reply = {.type = MESSAGE_REPLY, .reply = {.id = sync->id, .to_sync = true}};
    leader_append_reply_at(leader, from, offset, sync->durable, &reply);
}
