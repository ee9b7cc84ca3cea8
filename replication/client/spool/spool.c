#include "replication/client/spool/spool.h"

#include <inttypes.h>
#include <utlist.h>

#include "replication/base/disk.h"
#include "replication/client/spool/spool_files.h"
#include "replication/client/spool/spool_sender.h"

/* Writes gather for this long, or up to this size, before they are sent. */
enum { LINGER_MS = 10, LINGER_BYTES_MAX = 512 * KIB };

/* Writing */

/* Root may fill the spool. Any other user may have half of it, and so needs no count until then.
 * What earlier processes have left, and what is loaded, takes room but is nobody's. */
static int admit_user(const struct client *client, uint32_t user, size_t size,
                      struct problem *problem)
{
    const struct budget_limit limit = {
        .total = client->options.spool_bytes,
        .code = -ENOSPC,
        .what = "bytes in the spool",
        .remedy = "see in 'isrfs health' why they wait, or raise spool.bytes",
    };
    if (user == HOLDER_ROOT || client->spools.bytes + size <= limit.total / 2)
        return 0;
    struct budget budget = {.limit = &limit};
    for (const struct spool *spool = client->spools.by_partition; spool; spool = spool->hh.next)
        budget_add(&budget, user, budget_held(&spool->unloaded, user));
    budget.used = client->spools.bytes;
    int rc = budget_admit(&budget, user, size, problem);
    budget_free(&budget);
    return rc;
}

static int admit(struct client *client, uint32_t user, size_t size, struct problem *problem)
{
    struct partition_host *host = &client->runtime->host;
    if (client->spools.bytes + size > client->options.spool_bytes) {
        problem_set(problem, -ENOSPC,
                    "the spool has reached spool.bytes, with %" PRIu64 " bytes that wait",
                    client->spools.bytes);
        return problem_remedy(problem, "see in 'isrfs health' why they wait, or raise spool.bytes");
    }
    host->review_space(host);
    if (host->disk_full) {
        problem_set(problem, -ENOSPC,
                    "the disk that holds the spool is down to disk.reserve.bytes");
        return problem_remedy(problem, "free some space on that disk");
    }
    return admit_user(client, user, size, problem);
}

/* A partition that takes no lines for lack of room leaves the end of the spool to the others. */
static int admit_partition(struct client *client, uint32_t id, size_t size, struct problem *problem)
{
    uint64_t limit = client->options.spool_bytes;
    if (client->spools.bytes + size <= limit - limit / 8)
        return 0;
    const struct client_partition *partition = client_partition_find(client, id);
    if (!partition ||
        !(partition->protocol->out_of_space || producer_over_quota(&partition->producer)))
        return 0;
    problem_set(problem, -ENOSPC, "the partition has no room, and the spool is near spool.bytes");
    return problem_remedy(problem, "remove files, add space, or raise quota.bytes");
}

int spool_append(struct client *client, const struct spool_write *write, struct problem *problem)
{
    size_t size = write->start.size + write->rest.size;
    if (client->spools.stopped || client->spools.shut_out)
        return errors_explain_stop(problem);
    if (admit(client, write->user, SPOOL_RECORD_HEAD_BYTES + size, problem) < 0 ||
        admit_partition(client, write->partition, SPOOL_RECORD_HEAD_BYTES + size, problem) < 0)
        return problem->code;

    struct spool *spool = spool_of(client, write->partition);
    struct spool_stream *stream = spool_stream_of(spool, write->chain);
    struct spool_record record = {
        .chain = write->chain,
        .user = write->user,
        .sequence = spool_next_sequence(stream->sequence, size),
        .time_ms = cluster_clock_ms(&client->runtime->host.cluster_clock),
        .one_record = write->one_record,
        .lines = write->rest,
    };
    uint64_t unloaded = spool->end - spool->loaded;
    int rc = spool_files_append(spool, &record, write->start);

    /* A successor may find the record whole. If later lines had its sequences, they would pass
     * for duplicates. */
    if (rc == -EIO) {
        stream->sequence = record.sequence;
        stream->failed_bytes += size;
    }
    if (rc < 0)
        return spool_explain(client, rc, "write", problem);
    budget_add(&spool->unloaded, write->user, SPOOL_RECORD_HEAD_BYTES + size);
    stream->sequence = record.sequence;
    stream->end = spool->end;

    if (unloaded == 0) {
        spool->oldest_ms = record.time_ms;
        spool_sender_wake(spool, LINGER_MS);
    }
    if (unloaded < LINGER_BYTES_MAX && spool->end - spool->loaded >= LINGER_BYTES_MAX)
        spool_sender_wake(spool, 0);
    return 0;
}

/* Waiting */

/* It is not known whose lines earlier processes have left, so those count for every chain. */
static uint64_t end_of(const struct spool *spool, uint64_t chain)
{
    const struct spool_stream *stream;
    HASH_FIND(hh, spool->streams, &chain, sizeof chain, stream);
    return MAX(stream ? stream->end : 0, spool->found_end);
}

bool spool_holds(const struct client *client, uint32_t partition, uint64_t chain)
{
    const struct spool *spool = spool_find(client, partition);
    return spool && spool->delivered < end_of(spool, chain);
}

bool spool_may_be_bypassed(struct client *client, uint32_t partition, uint64_t chain)
{
    struct spool *spool = spool_find(client, partition);
    if (!spool)
        return true;
    uint64_t end = end_of(spool, chain);
    return spool->delivered >= end && spool_files_delete_before(spool, end);
}

static void give_up(struct spool_wait *wait)
{
    struct spool *spool = wait->spool;
    struct client_partition *partition = client_partition_find(spool->client, spool->partition);
    struct problem problem;
    if (spool->client->spools.stopped)
        errors_explain_stop(&problem);
    else if (partition)
        producer_explain_outage(&partition->producer, -ETIMEDOUT, &problem);
    else
        problem_set(&problem, -ESTALE, "the partition was removed");
    if (wait->timeout == SPOOL_TIMED && !spool->client->runtime->closing)
        errors_add(spool->client->runtime, spool->partition, NULL, &problem);
    spool_end_wait(spool, wait, &problem);
}

static void on_deadline(struct timer *timer)
{
    struct spool_wait *wait = CONTAINER_OF(timer, struct spool_wait, timer);
    struct spool *spool = wait->spool;
    struct runtime *runtime = spool->client->runtime;
    const struct client_partition *partition =
        client_partition_find(spool->client, spool->partition);
    bool timed = wait->timeout == SPOOL_TIMED;
    uint64_t due_ms = timed && partition ? producer_due_ms(&partition->producer, 0) : 0;
    if (runtime_now(runtime) < due_ms) {
        timer_set(&runtime->timers, timer, due_ms, on_deadline);
        return;
    }
    spool->timed_out |= timed;
    give_up(wait);
}

static void interrupt(struct call *call)
{
    give_up(call->holder);
}

static uint64_t wait_limit_ms(const struct spool *spool, enum spool_timeout timeout)
{
    const struct client_partition *partition =
        client_partition_find(spool->client, spool->partition);
    if (!partition || spool->client->spools.stopped)
        return 0;
    if (timeout == SPOOL_FOR_GOOD)
        return NEVER;
    if (spool->timed_out || partition->producer.outage)
        return 0;
    if (timeout == SPOOL_TIMED)
        return partition_setting(partition->protocol, SETTING_DELIVERY_TIMEOUT_MS);
    int64_t age_ms = partition_wall_ms(partition->protocol) - spool_sender_oldest_ms(spool);
    return spool_has_outlet(spool) && age_ms < OUTAGE_TIMEOUT_MS ? OUTAGE_TIMEOUT_MS : 0;
}

void spool_await(struct client *client, uint32_t partition, uint64_t chain,
                 enum spool_timeout timeout, struct call *call)
{
    if (!spool_holds(client, partition, chain)) {
        call_finish(call, 0);
        return;
    }
    struct spool *spool = spool_find(client, partition);
    struct spool_wait *wait = memory_resize(NULL, sizeof *wait);
    *wait = (struct spool_wait){.spool = spool,
                                .call = call,
                                .chain = chain,
                                .place = end_of(spool, chain),
                                .timeout = timeout};
    DL_APPEND(spool->waits, wait);
    call->holder = wait;
    call->interrupt = interrupt;
    spool_sender_wake(spool, 0);

    uint64_t limit_ms = wait_limit_ms(spool, timeout);
    if (limit_ms == 0)
        give_up(wait);
    else if (limit_ms != NEVER)
        timer_set(&client->runtime->timers, &wait->timer, runtime_now(client->runtime) + limit_ms,
                  on_deadline);
}

/* All spools */

void spool_wake(struct client *client, uint32_t partition)
{
    struct spool *spool = spool_find(client, partition);
    if (!spool)
        return;
    spool->timed_out &= !spool_has_outlet(spool);
    spool_sender_wake(spool, 0);
    spool_files_review(spool);
}

uint64_t spools_age_ms(const struct client *client)
{
    int64_t now_ms = cluster_clock_ms(&client->runtime->host.cluster_clock);
    int64_t oldest_ms = now_ms;
    const struct spool *spool = client->spools.bytes ? client->spools.by_partition : NULL;
    for (; spool; spool = spool->hh.next) {
        if (spool->delivered < spool->end)
            oldest_ms = MIN(oldest_ms, MAX(spool_sender_oldest_ms(spool), 0));
    }
    return (uint64_t)(now_ms - oldest_ms);
}

bool spools_delivering(const struct client *client)
{
    const struct spool *spool = client->spools.by_partition;
    while (spool && !(spool->delivered < spool->end && spool_has_outlet(spool)))
        spool = spool->hh.next;
    return spool;
}

void spools_shut_out(struct client *client)
{
    struct problem problem;
    errors_explain_stop(&problem);
    client->spools.shut_out = true;
    for (struct spool *spool = client->spools.by_partition; spool; spool = spool->hh.next) {
        struct client_partition *partition = client_partition_find(client, spool->partition);
        if (partition)
            producer_close(&partition->producer, &problem);
        spool_wake(client, spool->partition);
    }
}

bool spools_emptied(const struct client *client)
{
    return client->spools.bytes == 0 && client->spools.job_count == 0;
}

void spools_end_calls(struct client *client)
{
    client->spools.stopped = true;
    for (struct spool *spool = client->spools.by_partition; spool; spool = spool->hh.next) {
        while (spool->waits)
            give_up(spool->waits);
    }
}

void spools_stop(struct client *client)
{
    if (client->spools.stopped)
        return;
    spools_end_calls(client);
    for (struct spool *spool = client->spools.by_partition; spool; spool = spool->hh.next) {
        timer_cancel(&client->runtime->timers, &spool->tick);
        spool_files_seal(spool);
        spool_files_start_job(spool);
    }
    if (client->spools.bytes)
        errors_notice(client->runtime, "%" PRIu64 " bytes stay in the spool until the next start",
                      client->spools.bytes);
}

/* A deletion may have failed, and a segment that a power cut brought back would be sent again. */
static bool is_gone_for_good(const struct client *client)
{
    struct disk *disk = client->runtime->options.disk;
    struct buffer names = {0};
    bool empty = disk->list(disk, client->spools.directory, &names) >= 0 && names.size == 0;
    buffer_free(&names);
    return empty && disk->sync_directory(disk, client->spools.directory) == 0;
}

void spools_each_ended_producer(const struct client *client,
                                void (*visit)(void *context, uint32_t partition, producer_id id),
                                void *context)
{
    assert(client->spools.stopped);
    if (!client->spools.by_partition || !is_gone_for_good(client))
        return;
    for (const struct spool *spool = client->spools.by_partition; spool; spool = spool->hh.next) {
        for (const struct spool_stream *each = spool->streams; each; each = each->hh.next) {
            struct spool_record last = {.chain = each->chain, .sequence = each->sequence};
            if (each->sequence)
                visit(context, spool->partition,
                      spool_producer_of(client->options.mount_id, &last).id);
        }
    }
}

void spools_close(struct client *client)
{
    while (client->spools.by_partition) {
        struct spool *spool = client->spools.by_partition;
        spool_sender_close(spool);
        spool_files_close(spool);
        spool_free(spool);
    }
    buffer_free(&client->spools.scratch);
    free(client->spools.directory);
    client->spools.directory = NULL;
}
