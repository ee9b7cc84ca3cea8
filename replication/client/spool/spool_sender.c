#include "replication/client/spool/spool_sender.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "replication/client/appender_failure.h"
#include "replication/client/appender_ledger.h"
#include "replication/client/appender_queue.h"
#include "replication/client/lost_found.h"
#include "replication/client/spool/spool_files.h"
#include "replication/client/spool/spool_read.h"

enum {
    WINDOW_BYTES = 512 * KIB,

    /* While the spools together have their share of the mount's memory. */
    SMALL_WINDOW_BYTES = 16 * KIB,

    DIVERTED_BYTES_MAX = 4 * WINDOW_BYTES,
};

/* The queues of all spools count as one user's. This is the uid that nobody can have. */
#define SPOOL_USER UINT32_MAX

/* Lines from when they are loaded until they are committed, or saved in lost+found. */
struct spool_batch {
    struct spool_batch *prev, *next;
    struct spool *spool;
    uint64_t place; /* Of its first record. */
    int64_t time_ms;
    struct unsent unsent; /* Its `reason` is NULL until it is diverted. */
    struct buffer diverted;
    struct call saving;
    struct timer retry;
};

static struct spool_batch *add_batch(struct spool *spool, const struct spool_record *record)
{
    struct spool_batch *batch = memory_resize(NULL, sizeof *batch);
    *batch = (struct spool_batch){
        .spool = spool,
        .place = spool->loaded,
        .time_ms = spool->oldest_ms,
        .unsent = {.chain = record->chain, .user = record->user, .whole_lines = true},
    };
    assert(!spool->batches || spool->batches->prev);
    DL_APPEND(spool->batches, batch);
    return batch;
}

static void free_batch(struct spool_batch *batch)
{
    struct spool *spool = batch->spool;
    timer_cancel(&spool->client->runtime->timers, &batch->retry);
    spool->diverted_bytes -= batch->diverted.size;
    DL_DELETE(spool->batches, batch);
    buffer_free(&batch->diverted);
    free(batch);
}

static void advance(struct spool *spool)
{
    uint64_t delivered = spool->batches ? spool->batches->place : spool->loaded;
    spool->client->spools.bytes -= delivered - spool->delivered;
    spool->delivered = delivered;
    spool->client->runtime->again = true;
    spool_files_review(spool);
    spool_wake_blocked_writes(spool);
    spool_end_waits(spool);
}

static void finish(struct spool_batch *batch)
{
    struct spool *spool = batch->spool;
    free_batch(batch);
    spool->timed_out = false;
    if (spool->loaded < spool->end &&
        timer_due_ms(&spool->client->runtime->timers, &spool->send_timer) == NEVER)
        spool_sender_wake(spool, 0);
    advance(spool);
}

/* To lost+found */

static void save(struct timer *timer);

static void on_saved(struct call *call, int rc)
{
    struct spool_batch *batch = CONTAINER_OF(call, struct spool_batch, saving);
    struct runtime *runtime = batch->spool->client->runtime;
    if (rc == 0)
        finish(batch);
    else
        timer_set(&runtime->timers, &batch->retry, runtime_now(runtime) + SPOOL_RETRY_MS, save);
}

static void save(struct timer *timer)
{
    struct spool_batch *batch = CONTAINER_OF(timer, struct spool_batch, retry);
    struct spool *spool = batch->spool;
    uint64_t chain = batch->unsent.chain;
    batch->unsent.bytes = buffer_slice(&batch->diverted);
    if (!spool->client->spools.stopped)
        lost_found_save(spool->client->lost_found, spool->partition,
                        chain ? spool_stream_of(spool, chain)->file : NULL, &batch->unsent,
                        call_begin(&batch->saving, on_saved));
}

static void tell_writer(const struct handle *handle)
{
    if (!handle->appender)
        return;
    handle->appender->lost = true;
    appender_ledger_note(handle->appender);
}

/* Records do not say which descriptor wrote them. So, as after a local disk's write-back error,
 * each one that has written to the file hears of it at its next sync. */
static void tell_writers(struct spool *spool, uint64_t chain)
{
    struct client_partition *partition = client_partition_find(spool->client, spool->partition);
    if (partition && chain) {
        spool_stream_of(spool, chain)->loss_told = true;
        MULTIMAP_FOREACH(entry, &partition->handle_index.by_chain, chain)
            tell_writer(CONTAINER_OF(entry, struct handle, by_chain));
    } else if (partition) {
        for (struct spool_stream *stream = spool->streams; stream; stream = stream->hh.next)
            stream->loss_told = true;
        for (const struct handle *handle = partition->handles; handle; handle = handle->next)
            tell_writer(handle);
    }
}

/* Lines at `place` will not be delivered. `chain` is 0 if it is not known. */
static void fail_syncs(struct spool *spool, uint64_t chain, uint64_t place, int rc)
{
    tell_writers(spool, chain);
    struct spool_wait *wait;
    DL_FOREACH(spool->waits, wait) {
        if ((!chain || wait->chain == chain) && wait->place > place)
            wait->rc = rc;
    }
}

/* More may be added until this turn of the loop ends. */
static void divert(struct spool_batch *batch, struct slice lines, int rc, const char *reason)
{
    struct spool *spool = batch->spool;
    struct runtime *runtime = spool->client->runtime;
    buffer_append(&batch->diverted, lines.data, lines.size);
    spool->diverted_bytes += lines.size;
    if (batch->unsent.reason)
        return;
    batch->unsent.reason = reason;
    fail_syncs(spool, batch->unsent.chain, batch->place, rc);
    timer_set(&runtime->timers, &batch->retry, runtime_now(runtime), save);
}

static bool diverts(const struct spool_batch *batch, uint64_t chain, const char *reason)
{
    const struct unsent *unsent = &batch->unsent;
    return unsent->chain == chain && unsent->reason && strcmp(unsent->reason, reason) == 0;
}

/* Adds to the batch that this window has begun for that file and reason, if it is among the last.
 */
static struct spool_batch *divert_record(struct spool *spool, uint64_t window_start,
                                         const struct spool_record *record, int rc,
                                         const char *reason)
{
    struct spool_batch *batch = spool->batches ? spool->batches->prev : NULL;
    while (batch && batch->place >= window_start && !diverts(batch, record->chain, reason))
        batch = batch == spool->batches ? NULL : batch->prev;
    if (!batch || batch->place < window_start)
        batch = add_batch(spool, record);
    divert(batch, record->lines, rc, reason);
    return batch;
}

static void report_missing(struct spool *spool, const char *file, uint64_t size)
{
    struct problem problem;
    problem_set(&problem, -EBADMSG,
                "%" PRIu64 " bytes are missing from the spool, so some lines were not delivered",
                size);
    problem_remedy(&problem, "unless this host has lost power, check the disk that holds data.dir");
    errors_add(spool->client->runtime, spool->partition, file, &problem);
}

/* The producer's callbacks */

static const char *shut_out_reason(const struct spool *spool)
{
    return spool->client->runtime->client ? "this client was removed" : "this node was removed";
}

static struct spool_batch *take_from_queue(struct producer_batch *queued)
{
    struct spool_batch *batch = queued->spooled;
    struct spool_stream *stream = spool_stream_of(batch->spool, queued->chain);
    DL_DELETE2(stream->batches, queued, earlier, later);
    producer_remove(queued->producer, queued);
    return batch;
}

static bool is_oldest(const struct producer_batch *queued)
{
    return spool_stream_of(queued->spooled->spool, queued->chain)->batches == queued;
}

static void describe(const struct producer_batch *queued, struct produce_message *message)
{
    message->numbers_bytes = true;
    message->floor = is_oldest(queued) ? queued->sequence + 1 - queued->bytes.size : 0;
}

static void on_delivery(struct producer_batch *queued, struct log_point point, bool earlier_lost)
{
    (void)point, (void)earlier_lost;
    finish(take_from_queue(queued));
}

static bool on_refusal(struct producer_batch *queued, enum error_code error)
{
    struct slice lines = buffer_slice(&queued->bytes);
    if (error == ERROR_NO_FILE) {
        divert(queued->spooled, lines, -ESTALE, FILE_GONE_REASON);
    } else if (error == ERROR_DENIED) {
        divert(queued->spooled, lines, -EACCES, "this client lost the right to append");
    } else if (error == ERROR_UNKNOWN_PRODUCER && is_oldest(queued)) {
        queued->spooled->unsent.doubtful_size = lines.size;
        divert(queued->spooled, lines, -EIO, UNKNOWN_OUTCOME_REASON);
    } else {
        return false;
    }
    take_from_queue(queued);
    return true;
}

/* If it is the node that goes, the lines stay in the files. */
static void on_close(struct producer_batch *queued, const struct problem *problem)
{
    struct slice lines = buffer_slice(&queued->bytes);
    if (queued->in_flight || queued->unanswered_sends)
        queued->spooled->unsent.doubtful_size = lines.size;
    if (problem->code == -ESTALE)
        divert(queued->spooled, lines, -ESTALE, FILE_GONE_REASON);
    else if (queued->spooled->spool->client->spools.shut_out)
        divert(queued->spooled, lines, -EACCES, shut_out_reason(queued->spooled->spool));
    take_from_queue(queued);
}

static const struct producer_callbacks callbacks = {
    .describe = describe,
    .on_delivery = on_delivery,
    .on_refusal = on_refusal,
    .on_close = on_close,
};

/* Loading */

struct window {
    struct spool *spool;
    const struct spool_segment *segment;
    struct producer *producer; /* NULL if the partition is removed. */
    uint64_t start;
};

static bool continues(const struct window *window, const struct producer_batch *last,
                      const struct spool_record *record, struct spool_producer from)
{
    return last->spooled->place >= window->start && last->id == from.id &&
           last->sequence + record->lines.size == from.sequence && !record->one_record &&
           !last->one_record && !batch_ends_mid_line(last) &&
           last->bytes.size + record->lines.size <= producer_batch_bytes_max(window->producer);
}

/* The bytes between the last record that was loaded and this one, but for failed writes. */
static uint64_t take_missing(struct spool_stream *stream, producer_id id, uint64_t before)
{
    bool same = id == stream->loaded_id;
    uint64_t gap = before - MIN(before, same ? stream->loaded_sequence : 0);
    uint64_t failed = MIN(gap, stream->failed_bytes);
    stream->failed_bytes -= failed;
    return same ? gap - failed : 0;
}

static void queue_record(const struct window *window, const struct spool_record *record)
{
    struct spool *spool = window->spool;
    struct spool_stream *stream = spool_stream_of(spool, record->chain);
    struct spool_producer from = spool_producer_of(window->segment->name.run, record);
    uint64_t missing = take_missing(stream, from.id, from.sequence - record->lines.size);
    if (missing) {
        report_missing(spool, stream->file, missing);
        if (!stream->loss_told)
            fail_syncs(spool, record->chain, spool->loaded, -EIO);
    }
    stream->loss_told = false;
    stream->loaded_id = from.id;
    stream->loaded_sequence = from.sequence;

    struct producer_batch *queued = stream->batches ? stream->batches->earlier : NULL;
    assert(queued || !stream->batches);
    if (!queued || !continues(window, queued, record, from)) {
        queued = memory_resize(NULL, sizeof *queued);
        *queued = (struct producer_batch){
            .callbacks = &callbacks,
            .spooled = add_batch(spool, record),
            .user = SPOOL_USER,
            .chain = record->chain,
            .id = from.id,
            .run = from.run,
            .one_record = record->one_record,
            .await_commit = true,
            .unanswered_sends = window->segment->doubtful,
            .sent_ms = MAX(record->time_ms, 1),
        };
        DL_APPEND2(stream->batches, queued, earlier, later);
        producer_enqueue(window->producer, queued);
        producer_accept(window->producer, queued);
    }
    producer_fill(window->producer, queued, record->lines);
    queued->sequence = from.sequence;
}

static void take_damage(const struct window *window, const struct spool_record *record, size_t size)
{
    struct slice left = record->lines;
    if (left.size > 0 && (left.data[0] || memcmp(left.data, left.data + 1, left.size - 1) != 0)) {
        divert_record(window->spool, window->start, record, -EIO, "the spool is damaged there");
        return;
    }
    report_missing(window->spool, NULL, size);
    fail_syncs(window->spool, record->chain, window->spool->loaded, -EIO);
}

static void take_shut_out(const struct window *window, const struct spool_record *record)
{
    struct spool_batch *batch = divert_record(window->spool, window->start, record, -EACCES,
                                              shut_out_reason(window->spool));
    if (window->segment->doubtful)
        batch->unsent.doubtful_size = batch->diverted.size;
}

/* `record` is NULL for damage, which has no known user and so counts until all is loaded. */
static void mark_loaded(struct spool *spool, const struct spool_record *record, size_t size)
{
    if (record && spool->loaded >= spool->found_end)
        budget_remove(&spool->unloaded, record->user,
                      MIN(size, budget_held(&spool->unloaded, record->user)));
    spool->loaded += size;
    if (spool->loaded == spool->end)
        budget_free(&spool->unloaded);
}

/* Returns how many bytes the next record needs, if `bytes` ends inside it. */
static size_t take_records(const struct window *window, struct slice bytes)
{
    struct spool *spool = window->spool;
    const struct spool_segment *segment = window->segment;
    while (bytes.size > 0) {
        struct spool_record record;
        size_t size;
        int rc = spool_record_decode(&segment->name, spool->loaded - segment->start, segment->size,
                                     bytes, &record, &size);
        if (rc == -EAGAIN)
            return size;
        if (rc == 0)
            spool->oldest_ms = record.time_ms;

        if (rc < 0)
            take_damage(window, &record, size);
        else if (spool->client->spools.shut_out)
            take_shut_out(window, &record);
        else if (!window->producer)
            divert_record(spool, window->start, &record, -ESTALE, FILE_GONE_REASON);
        else
            queue_record(window, &record);
        mark_loaded(spool, rc == 0 ? &record : NULL, size);
        bytes = (struct slice){bytes.data + size, bytes.size - size};
    }
    return 0;
}

static void on_read(struct spool *spool)
{
    spool_sender_wake(spool, 0);
}

static void load(struct window *window, size_t size)
{
    struct spool *spool = window->spool;
    const struct spool_segment *segment = window->segment;
    struct slice bytes;
    size = MIN(MAX(size, spool->needed_size), segment->start + segment->size - spool->loaded);
    int rc = spool_read(spool, segment, size, on_read, &bytes);
    if (rc == -EINPROGRESS)
        return;
    if (rc < 0) {
        spool_report(spool, rc, "read");
        spool_sender_wake(spool, SPOOL_RETRY_MS);
        return;
    }

    spool->needed_size = take_records(window, bytes);
    if (window->producer)
        window->producer->hurry = true;
    if (spool->loaded < spool->end)
        spool_sender_wake(spool, 0);
    advance(spool);
}

/* Where it stops for now, whatever ends the hold-up wakes it. */
static void step(struct timer *timer)
{
    struct spool *spool = CONTAINER_OF(timer, struct spool, send_timer);
    struct client_partition *partition = client_partition_find(spool->client, spool->partition);
    struct producer *producer = partition ? &partition->producer : NULL;
    if (spool->client->spools.stopped || spool->loaded == spool->end || !spool_has_outlet(spool) ||
        spool->diverted_bytes > DIVERTED_BYTES_MAX)
        return;
    if (producer && spool->batches &&
        (producer_queue_full(producer) || producer_share_full(producer, SPOOL_USER)))
        return;

    const struct spool_segment *segment = spool->segments;
    while (segment->start + segment->size <= spool->loaded)
        segment = segment->next;
    if (segment->name.unsent) {
        spool_files_start_job(spool);
        return;
    }
    bool roomy = budget_allows(&spool->client->producer_shared.queued, SPOOL_USER, WINDOW_BYTES);
    load(&(struct window){spool, segment, producer, spool->loaded},
         roomy ? WINDOW_BYTES : SMALL_WINDOW_BYTES);
}

void spool_sender_wake(struct spool *spool, uint64_t delay_ms)
{
    struct runtime *runtime = spool->client->runtime;
    uint64_t due_ms = runtime_now(runtime) + delay_ms;
    if (due_ms < timer_due_ms(&runtime->timers, &spool->send_timer))
        timer_set(&runtime->timers, &spool->send_timer, due_ms, step);
}

int64_t spool_sender_oldest_ms(const struct spool *spool)
{
    return spool->batches ? spool->batches->time_ms : spool->oldest_ms;
}

void spool_sender_close(struct spool *spool)
{
    spool_read_close(spool);
    struct spool_batch *batch;
    struct spool_batch *next;
    DL_FOREACH_SAFE(spool->batches, batch, next)
        free_batch(batch);
}
