#include "replication/client/appender.h"

#include <utlist.h>

#include "replication/client/appender_failure.h"
#include "replication/client/appender_ledger.h"
#include "replication/client/appender_queue.h"
#include "replication/client/appender_send.h"
#include "replication/client/appender_wait.h"
#include "replication/partition/partition.h"
#include "replication/runtime/runtime.h"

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

static int admit(struct appender *appender, struct slice bytes, struct cut cut,
                 struct problem *problem)
{
    const struct producer *producer = appender->producer;
    if (appender_check_usable(appender, problem) < 0)
        return problem->code;
    if (appender->unreported) {
        appender_explain_unreported(appender, problem);
        appender->unreported = 0;
        return problem->code;
    }
    size_t kept = bytes.size - cut.skipped - cut.sent;
    size_t added = cut.held ? bytes.size : kept;
    size_t freed = cut.sent ? appender->partial_line.kept.size : 0;
    if (added > freed && budget_admit(&producer->shared->kept, appender->partial_line.user,
                                      added - freed, problem) < 0)
        return problem->code;
    return kept < bytes.size && !appender_writes_spool(appender) ? producer_admit(producer, problem)
                                                                 : 0;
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
    bool waits = cut.repeated ? !appender_writes_spool(appender)
                              : cut.sent && appender_writes_wait(appender);
    if (waits)
        wait.outline = outline_of(appender, bytes, cut);

    struct slice lines = {bytes.data + cut.skipped, cut.sent};
    struct problem problem;
    bool spools = appender_writes_spool(appender);
    if (cut.sent && spools && appender_spool(appender, lines, cut.one_record, &problem) < 0) {
        refuse_write(appender, bytes, &problem, call);
        return;
    }
    if (cut.sent && !spools)
        appender_enqueue(appender, lines, cut.one_record);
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
    appender_send_held(appender);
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
    return appender_writes_spool(appender) ||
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
    else if (!appender_writes_spool(appender) &&
             (appender_waits_for_spool(appender) ||
              (cut.sent && (appender->producer->blocked || !appender_has_room(appender)))))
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
        if (appender_writes_spool(appender) ||
            (appender_has_room(appender) && !appender_waits_for_spool(appender))) {
            unblock(producer, producer->blocked, NULL);
        } else if (appender_check_usable(appender, &problem) < 0 ||
                   producer_admit(producer, &problem) < 0) {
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
