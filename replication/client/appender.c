#include "replication/client/appender.h"

#include <utlist.h>

#include "replication/client/appender_failure.h"
#include "replication/client/appender_ledger.h"
#include "replication/client/appender_queue.h"
#include "replication/client/appender_wait.h"
#include "replication/client/client_partition.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/partition/partition.h"

enum {
    /* Under acks=close, writes below this size gather for this long. Those that are records by
     * themselves cannot share a batch, but they share the sends and the acknowledgements. */
    LINGER_BYTES_MAX = 256 * KIB,
    LINGER_MS = 2,
};

struct appender *appender_open(struct producer *producer, uint64_t chain, uint64_t serial)
{
    serial = serial ? serial : ++producer->shared->last_serial;
    struct appender *appender = memory_resize(NULL, sizeof *appender);
    *appender = (struct appender){
        .producer = producer,
        .serial = serial,
        .chain = chain,
        .partial_line = {.producer = producer, .chain = chain, .serial = serial},
        .references = 1,
    };
    return appender;
}

void appender_set_locked(struct appender *appender, bool locked)
{
    if (!locked && !appender->fencing_token)
        return;
    const struct partition_host *host = appender->producer->partition->host;
    const struct meta_node *self = host->metadata->nodes[host->self];
    uint64_t present = self ? self->fencing_token : 0;
    if (appender->fencing_token && appender->fencing_token != present) {
        /* The leader's refusal of these would come later, and fail writes under the new lock. */
        if (appender->batches && appender->batches->fencing_token == appender->fencing_token) {
            struct problem problem;
            appender_explain_lost_lock(&problem);
            appender_fail(appender, &problem);
        }
        appender_drop_line(appender, LOST_LOCK_REASON);
        if (appender->failure == -EIO)
            appender->failure = 0;
    }
    appender->fencing_token = locked ? present : 0;
    appender_ledger_note(appender);
}

/* Writing */

static bool writes_wait(const struct appender *appender)
{
    uint64_t acks = partition_setting(appender->producer->partition, SETTING_ACKS);
    return acks != ACKS_CLOSE && acks != ACKS_LOCAL;
}

/* A lock must be able to fence what was written under it, which it cannot after a reboot. */
static bool writes_spool(const struct appender *appender)
{
    return partition_setting(appender->producer->partition, SETTING_ACKS) == ACKS_LOCAL &&
           !appender->fencing_token;
}

static struct client *client_of(const struct appender *appender)
{
    return local_partition_of(appender->producer->partition)->client->client;
}

/* A write that bypasses the spool must not overtake the file's lines in it. */
static bool waits_for_spool(const struct appender *appender)
{
    return !spool_may_be_bypassed(client_of(appender), appender->producer->partition->id,
                                  appender->chain);
}

/* A write that waits for its batch limits the partition's queue by itself. That is not so under
 * acks=close, or once writes have timed out and left their batches behind. */
static bool has_room(const struct appender *appender)
{
    const struct producer *producer = appender->producer;
    bool limited = !writes_wait(appender) || producer->timed_out_count;
    return !(limited && producer_queue_full(producer)) &&
           !producer_share_full(producer, appender->partial_line.user);
}

/* The batch that the next `size` bytes go into. */
static struct producer_batch *open_batch(struct appender *appender, size_t size, bool one_record)
{
    struct producer *producer = appender->producer;
    bool lingers = !writes_wait(appender);
    size_t size_max = producer_batch_bytes_max(producer);
    struct producer_batch *last = appender->batches ? appender_newest_batch(appender) : NULL;
    if (lingers && !one_record && last && !last->one_record && last->linger_ms && !last->sequence) {
        if (!batch_ends_mid_line(last) && last->bytes.size + size <= size_max &&
            last->fencing_token == appender->fencing_token)
            return last;
        last->linger_ms = 0;
    }

    bool flush_now = appender->syncs_each && appender->last_ticket == appender->synced_ticket;
    struct producer_batch *batch = memory_resize(NULL, sizeof *batch);
    *batch = (struct producer_batch){
        .appender = appender,
        .appender_serial = appender->serial,
        .user = appender->partial_line.user,
        .chain = appender->chain,
        .ticket = ++appender->last_ticket,
        .fencing_token = appender->fencing_token,
        .kept_size = appender->partial_line.kept.size,
        .one_record = one_record,
        .await_commit = partition_setting(producer->partition, SETTING_ACKS) != ACKS_LEADER,
        .flush_now = flush_now,
        .linger_ms =
            lingers && size < LINGER_BYTES_MAX ? partition_now(producer->partition) + LINGER_MS : 0,
    };

    /* A writer who has filled one batch will fill the next, and growing it would copy it. */
    if (batch->linger_ms && !one_record && last && last->bytes.size > size_max / 2)
        batch->bytes = (struct buffer){memory_resize(NULL, size_max), 0, size_max};
    DL_APPEND2(appender->batches, batch, earlier, later);
    producer_enqueue(producer, batch);
    return batch;
}

/* Accepts the newest batch, and the appender's earlier ones too, as from before a change of `acks`:
 * if one of them timed out, later lines would land without it. The walk ends, since the oldest
 * batch links back to the newest, which was accepted first. */
static void accept_batches(struct appender *appender)
{
    struct producer_batch *batch = appender_newest_batch(appender);
    for (; !batch->accepted; batch = batch->earlier)
        producer_accept(appender->producer, batch);
}

static int spool(struct appender *appender, struct slice bytes, bool one_record,
                 struct problem *problem)
{
    struct spool_write write = {
        .partition = appender->producer->partition->id,
        .chain = appender->chain,
        .user = appender->partial_line.user,
        .one_record = one_record,
        .start = buffer_slice(&appender->partial_line.kept),
        .rest = bytes,
    };
    if (spool_append(client_of(appender), &write, problem) < 0)
        return problem->code;
    partial_line_clear(&appender->partial_line);
    if (appender->batches)
        accept_batches(appender);
    return 0;
}

/* Queues the partial line, followed by `bytes`. */
static void queue(struct appender *appender, struct slice bytes, bool one_record)
{
    struct producer *producer = appender->producer;
    size_t size = appender->partial_line.kept.size + bytes.size;
    struct producer_batch *batch = open_batch(appender, size, one_record);
    producer_fill(producer, batch, buffer_slice(&appender->partial_line.kept));
    producer_fill(producer, batch, bytes);
    appender->queued_bytes += size;
    partial_line_clear(&appender->partial_line);
    if (!writes_wait(appender))
        accept_batches(appender);
}

/* Fails if nothing more will ever be appended. */
static int check_usable(const struct appender *appender, struct problem *problem)
{
    const struct producer *producer = appender->producer;
    if (!rotation_chain_live(producer->partition->host->metadata, appender->chain))
        return appender_explain_removal(problem);
    if (producer->closed)
        return producer_admit(producer, problem);
    if (appender->failure == -EIO)
        return appender_explain_lost_lock(problem);
    return appender->failure ? appender_explain_removal(problem) : 0;
}

/* What seemed to begin a repeat was a write of its own. It has succeeded, so it is accepted. */
static void send_held(struct appender *appender)
{
    struct partial_line *partial_line = &appender->partial_line;
    if (partial_line->held.size == 0)
        return;
    struct buffer held = partial_line_take_held(partial_line);
    struct slice bytes = buffer_slice(&held);
    struct problem problem;
    if (check_usable(appender, &problem) < 0) {
        partial_line_save_broken(partial_line, bytes);
    } else {
        struct cut cut = partial_line_cut(partial_line, bytes);
        if (cut.sent) {
            queue(appender, (struct slice){bytes.data + cut.skipped, cut.sent}, cut.one_record);
            accept_batches(appender);
        }
        partial_line_end_write(partial_line, bytes, cut);
    }
    buffer_free(&held);
}

static int explain_unreported(const struct appender *appender, struct problem *problem)
{
    problem_set(problem, appender->unreported,
                "an earlier write on this descriptor failed, and its writer could not be told");
    return problem_remedy(problem, "see which lines are in the file, and write the others again");
}

static int admit(struct appender *appender, struct slice bytes, struct cut cut,
                 struct problem *problem)
{
    const struct producer *producer = appender->producer;
    if (check_usable(appender, problem) < 0)
        return problem->code;
    if (appender->unreported) {
        explain_unreported(appender, problem);
        appender->unreported = 0;
        return problem->code;
    }
    size_t kept = bytes.size - cut.skipped - cut.sent;
    size_t added = cut.held ? bytes.size : kept;
    size_t freed = cut.sent ? appender->partial_line.kept.size : 0;
    if (added > freed && budget_admit(&producer->shared->kept, appender->partial_line.user,
                                      added - freed, problem) < 0)
        return problem->code;
    return kept < bytes.size && !writes_spool(appender) ? producer_admit(producer, problem) : 0;
}

/* The start of its first line may have been flushed, in a batch that can still fail. */
static struct write_outline outline_of(const struct appender *appender, struct slice bytes,
                                       struct cut cut)
{
    bool start_queued = appender->batches && batch_ends_mid_line(appender_newest_batch(appender));
    return partial_line_outline(&appender->partial_line, bytes, cut, start_queued);
}

static void note_refusal(struct appender *appender, struct slice bytes, int code)
{
    struct cut cut = partial_line_cut(&appender->partial_line, bytes);
    partial_line_fail_write(&appender->partial_line, outline_of(appender, bytes, cut), code);
}

static void refuse_write(struct appender *appender, struct slice bytes,
                         const struct problem *problem, struct call *call)
{
    note_refusal(appender, bytes, appender_deferred_code(problem->code));
    if (problem->code != -EINTR)
        appender_report(appender, problem);
    appender_fail_write(appender, appender->partial_line.failed.repeated.size > 0, problem, call);
}

static void take_write(struct appender *appender, struct slice bytes, struct cut cut,
                       struct call *call)
{
    struct appender_wait wait = {.call = call, .kind = WAIT_WRITE};
    bool waits = cut.repeated ? !writes_spool(appender) : cut.sent && writes_wait(appender);
    if (waits)
        wait.outline = outline_of(appender, bytes, cut);

    struct slice lines = {bytes.data + cut.skipped, cut.sent};
    struct problem problem;
    bool spools = writes_spool(appender);
    if (cut.sent && spools && spool(appender, lines, cut.one_record, &problem) < 0) {
        refuse_write(appender, bytes, &problem, call);
        return;
    }
    if (cut.sent && !spools)
        queue(appender, lines, cut.one_record);
    partial_line_end_write(&appender->partial_line, bytes, cut);
    appender->spools = spools;
    appender->last_write.judged = true;

    if (waits)
        appender_await(appender, wait);
    else
        appender_succeed(appender, call);
}

/* Ends a write that waited for room: with `problem`, or if that is NULL by trying it again. */
static void unblock(struct producer *producer, struct appender_wait *wait,
                    const struct problem *problem)
{
    struct appender *appender = wait->appender;
    DL_DELETE2(producer->blocked, wait, timed_prev, timed_next);
    appender->blocked_count--;
    charge_set(&wait->charge, 0);
    struct slice bytes = buffer_slice(&wait->bytes);
    struct cut cut = partial_line_cut(&appender->partial_line, bytes);
    struct problem refusal;
    if (!problem && admit(appender, bytes, cut, &refusal) < 0)
        problem = &refusal;

    if (problem)
        refuse_write(appender, bytes, problem, wait->call);
    else
        take_write(appender, bytes, cut, wait->call);
    buffer_free(&wait->bytes);
    free(wait);
    appender_unreference(appender);
}

static void interrupt_blocked(struct call *call)
{
    struct problem problem;
    appender_explain_interruption(&problem);
    struct appender_wait *wait = call->holder;
    unblock(wait->appender->producer, wait, &problem);
}

/* Accepted lines are never dropped, so the queue is bounded only if a write waits outside it. */
static void block(struct appender *appender, struct slice bytes, struct call *call)
{
    struct appender_wait wait = {
        .appender = appender,
        .call = call,
        .kind = WAIT_ROOM,
        .charge.budget = &appender->producer->shared->written,
        .charge.holder = appender->partial_line.user,
    };
    charge_set(&wait.charge, bytes.size);
    buffer_append(&wait.bytes, bytes.data, bytes.size);
    appender_hold(&appender->producer->blocked, wait);
    call->interrupt = interrupt_blocked;
    appender->blocked_count++;
    appender->references++;
}

void appender_note_lost_lock(struct appender *appender, uint32_t user, struct slice bytes)
{
    appender_drop_line(appender, LOST_LOCK_REASON);
    appender->flushed = false;
    partial_line_begin_write(&appender->partial_line, user, bytes);
    note_refusal(appender, bytes, -EIO);
    appender_ledger_note(appender);
}

static void begin_write(struct appender *appender, uint64_t unique, uint32_t user,
                        struct slice bytes)
{
    appender->last_write.unique = unique;
    appender->last_write.judged = false;
    appender->last_write.rc = 0;
    appender_ledger_note(appender);
    appender->flushed = false;
    partial_line_match_held(&appender->partial_line, bytes);
    send_held(appender);
    partial_line_begin_write(&appender->partial_line, user, bytes);
}

void appender_refuse(struct appender *appender, uint64_t unique, uint32_t user, struct slice bytes,
                     const struct problem *problem, struct call *call)
{
    begin_write(appender, unique, user, bytes);
    refuse_write(appender, bytes, problem, call);
}

/* Lines for the spool are not queued here, and never wait for those that are. */
static bool has_memory(const struct appender *appender, uint32_t user, size_t size)
{
    return writes_spool(appender) ||
           budget_allows(&appender->producer->shared->written, user, size);
}

uint64_t appender_room_timeout_ms(const struct appender *appender, uint32_t user, size_t size)
{
    struct problem problem;
    if (has_memory(appender, user, size) || producer_admit(appender->producer, &problem) < 0)
        return 0;
    return partition_setting(appender->producer->partition, SETTING_DELIVERY_TIMEOUT_MS);
}

void appender_write(struct appender *appender, uint64_t unique, uint32_t user, struct slice bytes,
                    struct call *call)
{
    assert(bytes.size <= WRITE_BYTES_MAX);
    if (appender_has_write(appender, unique)) {
        appender_repeat_outcome(appender, call);
        return;
    }
    begin_write(appender, unique, user, bytes);
    struct cut cut = partial_line_cut(&appender->partial_line, bytes);

    struct problem problem;
    if (admit(appender, bytes, cut, &problem) < 0 ||
        (!has_memory(appender, user, bytes.size) &&
         budget_explain(&appender->producer->shared->written, user, &problem) < 0))
        refuse_write(appender, bytes, &problem, call);
    else if (!writes_spool(appender) &&
             (waits_for_spool(appender) ||
              (cut.sent && (appender->producer->blocked || !has_room(appender)))))
        block(appender, bytes, call);
    else
        take_write(appender, bytes, cut, call);
}

static uint64_t due_ms(const struct producer *producer, const struct appender_wait *wait)
{
    return wait ? producer_due_ms(producer, wait->deadline_ms) : NEVER;
}

/* Batches that stay queued may wait for days, and no call should wait for them in a known outage.
 */
static struct appender_wait *first_to_fail(const struct producer *producer)
{
    const struct partition *partition = producer->partition;
    struct appender_wait *wait = producer->waits;
    if (!wait || partition_now(partition) >= due_ms(producer, wait))
        return wait;
    if (!(producer->accepted_count || producer->timed_out_count) ||
        !(producer->outage || partition->out_of_space || producer_over_quota(producer)))
        return NULL;
    while (wait && (wait->kind == WAIT_WRITE || !batch_stays_queued(wait->appender->batches)))
        wait = wait->timed_next;
    return wait;
}

static uint64_t step_calls(struct producer *producer)
{
    struct problem problem;
    while (producer->blocked) {
        const struct appender *appender = producer->blocked->appender;
        if (writes_spool(appender) || (has_room(appender) && !waits_for_spool(appender))) {
            unblock(producer, producer->blocked, NULL);
        } else if (check_usable(appender, &problem) < 0 || producer_admit(producer, &problem) < 0) {
            unblock(producer, producer->blocked, &problem);
        } else if (partition_now(producer->partition) >= due_ms(producer, producer->blocked)) {
            producer_explain_outage(producer, producer_refusal_code(producer), &problem);
            unblock(producer, producer->blocked, &problem);
        } else {
            break;
        }
    }
    for (struct appender_wait *wait; (wait = first_to_fail(producer));)
        appender_time_out(producer, wait);

    return earlier_deadline(due_ms(producer, producer->blocked), due_ms(producer, producer->waits));
}

/* Flushing */

static int explain_broken_line(int code, struct problem *problem)
{
    problem_set(problem, code,
                "an earlier write on this descriptor failed in the middle of a line");
    return problem_remedy(problem, "write the whole line again");
}

static int admit_partial_line(const struct appender *appender, struct problem *problem)
{
    const struct producer *producer = appender->producer;
    if (check_usable(appender, problem) < 0)
        return problem->code;
    if (appender->partial_line.failed_code)
        return explain_broken_line(appender->partial_line.failed_code, problem);

    /* Under acks=close, write() has accepted these bytes too. */
    bool accepted = appender->spools || (!writes_wait(appender) && has_room(appender));
    return accepted ? 0 : producer_admit(producer, problem);
}

static int send_partial_line(struct appender *appender, struct problem *problem)
{
    appender->flushed = true;

    /* A writer may end its records with a sync and never with a newline. So a flush also ends a
     * broken line, or all that follows would go to lost+found. */
    if (appender->partial_line.skipping) {
        appender->partial_line.headless = appender->partial_line.skipping = false;
        return explain_broken_line(-EROFS, problem);
    }
    if (!appender->partial_line.kept.size)
        return appender->failure ? check_usable(appender, problem) : 0;
    bool one_record =
        partition_setting(appender->producer->partition, SETTING_FRAMING) == FRAMING_WRITE;
    if (admit_partial_line(appender, problem) < 0 ||
        (appender->spools && spool(appender, (struct slice){0}, one_record, problem) < 0)) {
        appender_report(appender, problem);
        partial_line_break(&appender->partial_line);
        return problem->code;
    }
    if (!appender->spools)
        queue(appender, (struct slice){0}, one_record);
    return 0;
}

/* A flush does not wait for batches whose writes have timed out. Their writer has had the error,
 * and the flush may be another process's close(). */
static bool holds_only_failed_writes(const struct appender *appender)
{
    return appender->batches && appender->batches->timed_out &&
           appender_newest_batch(appender)->ticket == appender->failed_ticket;
}

void appender_flush(struct appender *appender, struct call *call)
{
    struct problem problem;
    send_held(appender);
    if (send_partial_line(appender, &problem) < 0 ||
        (appender->unreported && explain_unreported(appender, &problem) < 0))
        appender_fail_flush(appender, &problem, call);
    else if (holds_only_failed_writes(appender))
        appender_succeed(appender, call);
    else
        appender_await(appender, (struct appender_wait){.call = call, .kind = WAIT_FLUSH});
}

void appender_commit(struct appender *appender, struct call *call)
{
    struct problem problem;
    if (appender->blocked_count || send_partial_line(appender, &problem) == 0) {
        appender_await(appender, (struct appender_wait){.call = call, .kind = WAIT_COMMIT});
        return;
    }
    appender->unreported = problem.code;
    appender_fail_flush(appender, &problem, call);
}

void appender_note_sync(struct appender *appender)
{
    appender->syncs_each = appender->last_ticket == appender->synced_ticket + 1;
    appender->synced_ticket = appender->last_ticket;
}

void appender_close(struct appender *appender)
{
    struct problem problem;
    send_held(appender);
    send_partial_line(appender, &problem);
    appender->handle_id = 0;
    appender_ledger_note(appender);
    appender_unreference(appender);
}

/* The producer's callbacks */

static void describe(const struct producer_batch *batch, struct produce_message *message)
{
    message->floor = batch->producer->queue->sequence;
    message->point = batch->appender->point;
}

static bool batch_may_be_stored(const struct producer_batch *batch)
{
    return appender_may_be_stored(batch->appender);
}

static bool on_refusal(struct producer_batch *batch, enum error_code error)
{
    if (error == ERROR_UNKNOWN_PRODUCER && batch == batch->appender->batches) {
        appender_give_up(batch);
        return true;
    }

    /* A lost lock counts only for the oldest batch: earlier ones get their own answers. */
    struct problem problem;
    if (error == ERROR_NO_FILE)
        appender_explain_removal(&problem);
    else if (error == ERROR_DENIED)
        refusal_explain(REFUSAL_DENIED, &problem);
    else if (error == ERROR_LOCK_LOST && batch == batch->appender->batches)
        appender_explain_lost_lock(&problem);
    else
        return false;

    /* A batch that was sent before the right was lost may be stored, which -EACCES would deny. */
    struct appender *appender = batch->appender;
    appender->references++;
    if (error == ERROR_DENIED && appender_may_be_stored(appender)) {
        struct problem unknown;
        problem_set(&unknown, -ETIMEDOUT,
                    "this client lost the right to append while a write was on its way");
        problem_remedy(&unknown, "see whether its lines are in the file");
        appender_time_out_all(appender, &unknown);
    }
    appender_fail(appender, &problem);
    appender_unreference(appender);
    return true;
}

static void on_timeout(struct producer_batch *batch, const struct problem *problem)
{
    if (appender_may_be_stored(batch->appender))
        appender_time_out_all(batch->appender, problem);
    else
        appender_withdraw(batch->appender, problem);
}

static void on_close(struct producer_batch *batch, const struct problem *problem)
{
    appender_fail(batch->appender, problem);
}

const struct producer_callbacks appender_callbacks = {
    .describe = describe,
    .may_be_stored = batch_may_be_stored,
    .on_delivery = appender_on_delivery,
    .on_refusal = on_refusal,
    .on_timeout = on_timeout,
    .on_close = on_close,
    .step_calls = step_calls,
};
