#include "replication/client/producer.h"

#include <inttypes.h>
#include <utlist.h>

#include "replication/client/producer_ledger.h"
#include "replication/partition/partition.h"

enum {
    /* What acks=close may have queued: enough to keep a fast link busy while the disks sync. */
    PARTITION_QUEUE_BYTES_MAX = 4 * MIB,

    GATHERED_BYTES_MAX = 512 * KIB,

    /* A queue that stands still asks its leader why, so often within delivery.timeout.ms. */
    PROBES_PER_TIMEOUT = 4,
};

static const struct budget_limit written_limit = {
    .total = (uint64_t)512 * MIB,
    .code = -ENOBUFS,
    .what = "bytes of unacknowledged writes on this mount",
    .remedy = "write to fewer files at a time, or wait until the outage ends",
};

static const struct budget_limit queued_limit = {.total = (uint64_t)64 * MIB};

static const struct budget_limit kept_limit = {
    .total = (uint64_t)128 * MIB,
    .code = -ENOBUFS,
    .what = "bytes of unfinished lines on this mount",
    .remedy = "have the writers end their lines, or use framing=write",
};

void producer_shared_init(struct producer_shared *shared, producer_id id, struct ledger *ledger,
                          const struct producer_callbacks *callbacks)
{
    *shared = (struct producer_shared){
        .id = id,
        .callbacks = callbacks,
        .ledger = ledger,
        .written.limit = &written_limit,
        .queued.limit = &queued_limit,
        .kept.limit = &kept_limit,
    };
}

void producer_shared_free(struct producer_shared *shared)
{
    budget_free(&shared->written);
    budget_free(&shared->queued);
    budget_free(&shared->kept);
}

static void add_queued(struct producer *producer, uint32_t user, size_t size)
{
    producer->queued_bytes += size;
    budget_add(&producer->shared->queued, user, size);
    budget_add(&producer->shared->written, user, size);
}

static void remove_queued(struct producer *producer, uint32_t user, size_t size)
{
    assert(size <= producer->queued_bytes);
    producer->queued_bytes -= size;
    budget_remove(&producer->shared->queued, user, size);
    budget_remove(&producer->shared->written, user, size);
}

void producer_enqueue(struct producer *producer, struct producer_batch *batch)
{
    struct partition *partition = producer->partition;
    batch->deadline_ms =
        partition_now(partition) + partition_setting(partition, SETTING_DELIVERY_TIMEOUT_MS);
    batch->queued_ns = partition_host_wall_ns(partition->host);
    batch->producer = producer;
    batch->callbacks = batch->callbacks ? batch->callbacks : producer->shared->callbacks;
    batch->serial = batch->serial ? batch->serial : ++producer->shared->last_serial;
    batch->id = batch->id ? batch->id : producer->shared->id;
    batch->run = batch->run ? batch->run : batch->id;
    producer_ledger_note_batch(batch);
    if (!producer->queue)
        producer->delivered_ms = partition_now(partition);
    DL_APPEND(producer->queue, batch);
    DL_APPEND2(producer->timed, batch, timed_prev, timed_next);
    if (!producer->unsent)
        producer->unsent = batch;
    add_queued(producer, batch->user, sizeof *batch);
    partition->host->wake(partition);
}

size_t producer_batch_bytes_max(const struct producer *producer)
{
    uint64_t rotate_bytes = partition_setting(producer->partition, SETTING_ROTATE_BYTES);
    uint64_t quota_bytes = partition_setting(producer->partition, SETTING_QUOTA_BYTES);
    uint64_t bytes = rotate_bytes ? MIN(rotate_bytes / 4, GATHERED_BYTES_MAX) : GATHERED_BYTES_MAX;
    return quota_bytes ? MIN(quota_bytes / 16, bytes) : bytes;
}

void producer_fill(struct producer *producer, struct producer_batch *batch, struct slice bytes)
{
    assert(!batch->in_flight && batch->bytes.size + bytes.size <= BATCH_BYTES_MAX);
    producer_ledger_fill(batch, bytes);
    buffer_append(&batch->bytes, bytes.data, bytes.size);
    add_queued(producer, batch->user, bytes.size);
}

/* A batch is in one of three states: timed, timed out or accepted. */
static void leave_state(struct producer *producer, struct producer_batch *batch)
{
    assert(!batch->accepted || (!batch->timed_out && producer->accepted_count > 0));
    assert(!batch->timed_out || producer->timed_out_count > 0);
    if (batch->accepted)
        producer->accepted_count--;
    else if (batch->timed_out)
        producer->timed_out_count--;
    else
        DL_DELETE2(producer->timed, batch, timed_prev, timed_next);
    batch->accepted = batch->timed_out = false;
    producer_ledger_note_batch(batch);
}

void producer_accept(struct producer *producer, struct producer_batch *batch)
{
    assert(!batch->accepted);
    leave_state(producer, batch);
    batch->accepted = true;
    producer->accepted_count++;
}

void producer_time_out(struct producer *producer, struct producer_batch *batch)
{
    assert(!batch->accepted);
    leave_state(producer, batch);
    batch->timed_out = true;
    producer->timed_out_count++;
}

/* Those who waited for the batch now wait for the one before it, if there is one. */
static void pass_on_waits(struct producer *producer, const struct producer_batch *batch)
{
    struct multimap *waits = &producer->delivery_waits;
    for (struct multimap_entry *entry; (entry = multimap_first(waits, batch->serial));) {
        multimap_remove(waits, entry);
        if (batch == producer->queue)
            wait_finish(&CONTAINER_OF(entry, struct delivery_wait, entry)->wait);
        else
            multimap_add(waits, entry, batch->prev->serial);
    }
}

void producer_remove(struct producer *producer, struct producer_batch *batch)
{
    if (producer->unsent == batch)
        producer->unsent = batch->next;
    if (batch->appender && (batch->in_flight || batch->unanswered_sends)) {
        uint64_t sequence = batch->id == producer->shared->id ? batch->sequence : 1;
        producer->doubtful_sequence = MAX(producer->doubtful_sequence, sequence);
        producer_ledger_note(producer);
    }
    pass_on_waits(producer, batch);
    DL_DELETE(producer->queue, batch);
    leave_state(producer, batch);
    producer_ledger_remove_batch(batch);
    remove_queued(producer, batch->user, sizeof *batch + batch->bytes.size);
    buffer_free(&batch->bytes);
    free(batch);
}

bool producer_queue_full(const struct producer *producer)
{
    return producer->queued_bytes > PARTITION_QUEUE_BYTES_MAX;
}

bool producer_share_full(const struct producer *producer, uint32_t user)
{
    /* Partitions without a leader may use up a share for good. So one with an empty queue may
     * always add to it. */
    return producer->queue && !budget_allows(&producer->shared->queued, user, 1);
}

bool producer_over_quota(const struct producer *producer)
{
    const struct producer_batch *first = producer->queue;
    return producer->refused_quota && first && first->over_quota &&
           (first->accepted || first->timed_out);
}

void producer_retry_quota(struct producer *producer)
{
    if (producer->refused_quota)
        producer_clear_outage(producer);
}

uint64_t producer_due_ms(const struct producer *producer, uint64_t deadline_ms)
{
    uint64_t timeout_ms = partition_setting(producer->partition, SETTING_DELIVERY_TIMEOUT_MS);
    return producer->moved_ms ? MAX(deadline_ms, producer->moved_ms + timeout_ms) : deadline_ms;
}

int producer_refusal_code(const struct producer *producer)
{
    if (producer_over_quota(producer))
        return -EDQUOT;
    return producer->partition->out_of_space || producer->refused_full ? -ENOSPC : -EROFS;
}

static int explain_quota(const struct producer *producer, int code, struct problem *problem)
{
    problem_set(problem, code, "the partition has no room under its quota.bytes of %" PRIu64 "%s",
                partition_setting(producer->partition, SETTING_QUOTA_BYTES),
                producer_over_quota(producer) ? ", so lines wait on this host" : "");
    return problem_remedy(problem,
                          "remove files, or raise quota.bytes; appends resume by themselves");
}

int producer_explain_outage(const struct producer *producer, int code, struct problem *problem)
{
    if (code == -EDQUOT || (code == -ETIMEDOUT && producer_over_quota(producer)))
        return explain_quota(producer, code, problem);
    return partition_explain_outage(producer->partition, producer->refused_rotating, code, problem);
}

int producer_admit(const struct producer *producer, struct problem *problem)
{
    if (producer->closed)
        return problem_set(problem, producer->closed, "%s",
                           producer->closed == -ESTALE ? "the partition was removed"
                                                       : "this node is stopping");
    if (producer->outage || producer->partition->out_of_space || producer_over_quota(producer))
        return producer_explain_outage(producer, producer_refusal_code(producer), problem);
    return 0;
}

/* `batch` is NULL for a probe. If that is refused for another reason, the batch itself is sent
 * again, since the reason may be final. */
static void on_refusal(struct producer *producer, struct producer_batch *batch,
                       enum error_code error)
{
    if (batch && error == ERROR_QUOTA)
        batch->over_quota = producer->refused_quota = true;
    else if (!batch && error != ERROR_QUOTA)
        producer->refused_quota = false;
    producer->refused_full = error == ERROR_FULL;
    producer->unsent = producer->queue;
    backoff_refused(&producer->backoff, partition_now(producer->partition));
}

static void on_success(struct producer *producer)
{
    if (producer->outage)
        producer->outage_cleared_ms = partition_now(producer->partition);
    producer->outage = producer->refused_full = producer->refused_rotating = false;
    producer->refused_quota = false;
    producer->backoff = (struct backoff){0};
}

/* If so, probes ask whether that is over. Otherwise they ask whether the leader is only slow. */
static bool is_halted(const struct producer *producer)
{
    return producer->outage || producer_over_quota(producer);
}

/* A leader that can commit will do so with any batches that it has not refused. */
static void on_probe_reply(struct producer *producer, enum error_code error)
{
    producer->probing = false;
    if (is_halted(producer) && error == ERROR_NONE)
        on_success(producer);
    else if (is_halted(producer))
        on_refusal(producer, NULL, error);
    else if (error == ERROR_NONE && !producer->backoff.delay_ms)
        producer->moved_ms = partition_now(producer->partition);
}

void producer_on_reply(struct producer *producer, node_id from, const struct message *message)
{
    struct partition *partition = producer->partition;
    const struct produce_message *reply = &message->produce;
    if (reply->incarnation != partition->host->incarnation)
        return;
    struct producer_batch *batch = reply->sequence ? producer->queue : NULL;
    while (batch && (batch->sequence != reply->sequence || batch->id != reply->producer))
        batch = batch->next;

    /* A former leader's refusal still shows that one send appended nothing. */
    if (from != partition->leadership.leader ||
        message->epoch != partition->leadership.leader_epoch) {
        if (batch && batch->unanswered_sends && reply->error != ERROR_NONE)
            batch->unanswered_sends--;
        return;
    }

    if (!reply->sequence) {
        on_probe_reply(producer, reply->error);
        return;
    }
    if (batch)
        batch->in_flight = false;

    if (reply->error == ERROR_NONE) {
        on_success(producer);
        if (batch)
            producer->delivered_ms = partition_now(partition);
        if (batch && batch == producer->queue)
            producer->moved_ms = producer->delivered_ms;
        if (batch && batch->await_commit)
            stats_latency(&partition->host->stats.commits,
                          partition_host_wall_ns(partition->host) - batch->queued_ns);
        if (batch && !batch->await_commit) {
            producer->uncommitted = reply->point;
            producer_ledger_note(producer);
        }
        if (batch)
            batch->callbacks->on_delivery(batch, reply->point, reply->earlier_lost);
        if (reply->producer == producer->shared->id &&
            reply->sequence >= producer->doubtful_sequence)
            producer->doubtful_sequence = 0;
    } else if (!batch || !batch->callbacks->on_refusal(batch, reply->error)) {
        /* Those behind it are refused only for being out of turn. */
        if (batch == producer->queue)
            producer->refused_rotating = reply->error == ERROR_ROTATING;
        on_refusal(producer, batch, reply->error);
    }
}

void producer_lose_leader(struct producer *producer)
{
    struct producer_batch *batch;
    DL_FOREACH(producer->queue, batch) {
        batch->unanswered_sends += batch->in_flight;
        batch->in_flight = false;
    }
    producer->unsent = producer->queue;
    producer->backoff = (struct backoff){0};
    producer->probing = producer->refused_full = producer->refused_rotating = false;
    producer->refused_quota = false;
}

void producer_clear_outage(struct producer *producer)
{
    if (partition_writable(producer->partition))
        on_success(producer);
}

static void send_batch(struct producer *producer, struct producer_batch *batch)
{
    struct partition *partition = producer->partition;
    if (!batch->sequence) {
        batch->sequence = ++producer->last_sequence;
        producer_ledger_note(producer);
    }
    if (!batch->unanswered_sends)
        batch->sent_ms = partition_wall_ms(partition);
    batch->in_flight = true;
    batch->over_quota = false;

    /* A successor must send the same bytes under this sequence, and none that were given up. */
    producer_ledger_note_batch(batch);
    ledger_commit(producer->shared->ledger);

    struct message message = {
        .type = MESSAGE_PRODUCE,
        .epoch = partition->leadership.leader_epoch,
        .produce =
            {
                .incarnation = partition->host->incarnation,
                .producer = batch->id,
                .doubtful_since_ms = batch->unanswered_sends ? batch->sent_ms : 0,
                .sequence = batch->sequence,
                .chain = batch->chain,
                .fencing_token = batch->fencing_token,
                .one_record = batch->one_record,
                .await_commit = batch->await_commit,
                .flush_now = batch->flush_now,
            },
        .payload = buffer_slice(&batch->bytes),
    };
    batch->callbacks->describe(batch, &message.produce);
    partition_send(partition, partition->leadership.leader, &message);
}

/* A batch that the leader would refuse is not sent, so its writer can be told for sure that nothing
 * was appended. One that may be in a log already is sent, since the leader may know it for a
 * duplicate. */
static bool worth_sending(const struct producer *producer, const struct producer_batch *batch)
{
    const struct partition *partition = producer->partition;
    bool below_min_isr = nodeset_count(partition->leadership.isr) < partition->min_isr;
    return batch->unanswered_sends ||
           !(partition->out_of_space || (batch->await_commit && below_min_isr));
}

static uint64_t send_batches(struct producer *producer, uint64_t now_ms)
{
    struct partition *partition = producer->partition;
    for (; producer->unsent; producer->unsent = producer->unsent->next) {
        struct producer_batch *batch = producer->unsent;
        if (batch->in_flight)
            continue;

        /* An operator sets acks=1 to get writes through while HW stands still. A batch that timed
         * out earlier must then stop waiting for HW too, because those writes queue behind it. */
        if (batch->timed_out && partition_setting(partition, SETTING_ACKS) == ACKS_LEADER)
            batch->await_commit = false;

        /* The leader keeps batches in order only within one id, and a file's lines may have had
         * several. */
        if (batch->run != producer->queue->run || !worth_sending(producer, batch))
            return NEVER;
        if (now_ms < batch->linger_ms && !producer->hurry)
            return batch->linger_ms;
        if (partition->host->congested(partition, partition->leadership.leader, TRAFFIC_COMMIT,
                                       batch->bytes.size))
            return NEVER;
        send_batch(producer, batch);
    }
    producer->hurry = false;
    return NEVER;
}

/* The answer may put off the oldest batch's timeout, and that may be from before `acks` changed. */
static void send_probe(struct producer *producer)
{
    struct partition *partition = producer->partition;
    bool oldest_awaits = !is_halted(producer) && producer->queue && producer->queue->await_commit;
    struct message message = {
        .type = MESSAGE_PRODUCE,
        .epoch = partition->leadership.leader_epoch,
        .produce =
            {
                .incarnation = partition->host->incarnation,
                .await_commit =
                    oldest_awaits || partition_setting(partition, SETTING_ACKS) != ACKS_LEADER,
                .probed_bytes =
                    producer_over_quota(producer) ? (uint32_t)producer->queue->bytes.size : 0,
            },
    };
    producer->probing = true;
    partition_send(partition, partition->leadership.leader, &message);
}

static bool lacks_quota(const struct producer *producer, const struct producer_batch *batch)
{
    return producer->refused_quota && (batch->over_quota || producer_over_quota(producer));
}

/* Returns when the next is due. */
static uint64_t probe(struct producer *producer, uint64_t now_ms)
{
    struct partition *partition = producer->partition;
    if (producer->probing || !partition_writable(partition) ||
        !(producer->outage || producer->queue))
        return NEVER;
    uint64_t due_ms =
        MAX(producer->delivered_ms, producer->probed_ms) +
        partition_setting(partition, SETTING_DELIVERY_TIMEOUT_MS) / PROBES_PER_TIMEOUT;
    if (!is_halted(producer) && now_ms < due_ms)
        return due_ms;
    producer->probed_ms = now_ms;
    send_probe(producer);
    return NEVER;
}

static void give_up(struct producer *producer, struct producer_batch *batch)
{
    const struct producer_callbacks *callbacks = producer->shared->callbacks;
    struct problem problem;
    int code = lacks_quota(producer, batch) ? -EDQUOT : producer_refusal_code(producer);
    if (callbacks->may_be_stored(batch))
        code = -ETIMEDOUT;
    else if (batch->over_quota)
        producer->backoff = (struct backoff){0}; /* The next may fit. */
    producer_explain_outage(producer, code, &problem);
    callbacks->on_timeout(batch, &problem);
}

/* Failing a batch ends calls, which may queue or fail others: each round looks afresh. */
static struct producer_batch *first_to_fail(const struct producer *producer, uint64_t now_ms)
{
    struct producer_batch *batch = producer->timed;
    if (!batch || now_ms >= producer_due_ms(producer, batch->deadline_ms))
        return batch;
    bool full = producer->partition->out_of_space;
    if (!full && !producer->refused_quota)
        return NULL;
    while (batch && (!(full || lacks_quota(producer, batch)) ||
                     producer->shared->callbacks->may_be_stored(batch)))
        batch = batch->timed_next;
    return batch;
}

static uint64_t stalled_ms(const struct producer *producer, uint64_t since_ms)
{
    return MAX(MAX(producer->delivered_ms, producer->moved_ms), since_ms) +
           partition_setting(producer->partition, SETTING_DELIVERY_TIMEOUT_MS);
}

uint64_t producer_stop_deadline_ms(const struct producer *producer, uint64_t since_ms)
{
    const struct producer_batch *batch = producer->accepted_count ? producer->queue : NULL;
    while (batch && !(batch->accepted && batch->appender))
        batch = batch->next;
    return batch ? stalled_ms(producer, since_ms) : 0;
}

/* When batches that have no deadline and do not move will amount to an outage. */
static uint64_t outage_due_ms(const struct producer *producer)
{
    return (producer->accepted_count || producer->timed_out_count) && !producer->outage
               ? stalled_ms(producer, producer->outage_cleared_ms)
               : NEVER;
}

uint64_t producer_step(struct producer *producer)
{
    struct partition *partition = producer->partition;
    if (!producer->queue && !producer->outage && !producer->blocked)
        return NEVER;

    uint64_t now_ms = partition_now(partition);
    for (struct producer_batch *batch; (batch = first_to_fail(producer, now_ms));) {
        producer->outage |= now_ms >= producer_due_ms(producer, batch->deadline_ms);
        give_up(producer, batch);
    }

    producer->outage |= now_ms >= outage_due_ms(producer);
    uint64_t deadline = producer->shared->callbacks->step_calls(producer);
    deadline = MIN(deadline, outage_due_ms(producer));
    if (producer->timed)
        deadline = MIN(deadline, producer_due_ms(producer, producer->timed->deadline_ms));

    const struct partition_host *host = partition->host;
    if (!host->registered || !nodeset_has(host->linked, partition->leadership.leader))
        return deadline;
    if (now_ms < producer->backoff.until_ms)
        return MIN(deadline, producer->backoff.until_ms);

    uint64_t probing = probe(producer, now_ms);
    if (producer_over_quota(producer))
        return deadline;
    uint64_t lingering = send_batches(producer, now_ms);
    return MIN(deadline, MIN(probing, lingering));
}

void producer_close(struct producer *producer, const struct problem *problem)
{
    producer->closed = problem->code;
    producer->outage = false;
    while (producer->queue)
        producer->queue->callbacks->on_close(producer->queue, problem);
    producer->shared->callbacks->step_calls(producer);
}
