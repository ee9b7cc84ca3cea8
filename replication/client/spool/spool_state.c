#include "replication/client/spool/spool_state.h"

#include <string.h>
#include <utlist.h>

#include "replication/base/text.h"
#include "replication/client/appender_failure.h"
#include "replication/metadata/rotation_chain.h"

enum { SWEEP_STREAMS_MIN = 64 };

struct spool *spool_find(const struct client *client, uint32_t partition)
{
    struct spool *spool;
    HASH_FIND(hh, client->spools.by_partition, &partition, sizeof partition, spool);
    return spool;
}

struct spool *spool_of(struct client *client, uint32_t partition)
{
    struct spool *spool = spool_find(client, partition);
    if (!spool) {
        spool = memory_resize(NULL, sizeof *spool);
        *spool = (struct spool){.client = client, .partition = partition, .fd = -1};
        HASH_ADD(hh, client->spools.by_partition, partition, sizeof partition, spool);
    }
    return spool;
}

/* A client cannot tell a file that is removed from one that it has lost the right to see. If that
 * returns, the leader would take lines with a sequence that it has had before for duplicates. */
static void free_stream(struct spool *spool, struct spool_stream *stream)
{
    struct spools *spools = &spool->client->spools;
    spools->forgotten_sequence = MAX(spools->forgotten_sequence, stream->sequence);
    free(stream->file);
    free(stream);
}

static bool chain_removed(const struct spool *spool, uint64_t chain)
{
    const struct metadata *metadata = spool->client->runtime->metadata;
    return spool_partition_removed(spool) ||
           (chain < metadata->next_file_id && !rotation_chain_live(metadata, chain));
}

/* A stream is needed for as long as its file exists, since its sequences must go on rising. */
static void sweep_streams(struct spool *spool)
{
    struct spool_stream *stream = spool->streams;
    HASH_CLEAR(hh, spool->streams);
    for (struct spool_stream *next; stream; stream = next) {
        next = stream->hh.next;
        if (!stream->batches && stream->end <= spool->delivered &&
            chain_removed(spool, stream->chain))
            free_stream(spool, stream);
        else
            HASH_ADD(hh, spool->streams, chain, sizeof stream->chain, stream);
    }
    spool->swept_stream_count = HASH_COUNT(spool->streams);
}

struct spool_stream *spool_stream_of(struct spool *spool, uint64_t chain)
{
    struct spool_stream *stream;
    HASH_FIND(hh, spool->streams, &chain, sizeof chain, stream);
    if (stream)
        return stream;
    if (HASH_COUNT(spool->streams) >= 2 * spool->swept_stream_count + SWEEP_STREAMS_MIN)
        sweep_streams(spool);

    const struct meta_file *file = rotation_chain_live(spool->client->runtime->metadata, chain);
    stream = memory_zeroed(sizeof *stream);
    stream->chain = chain;
    stream->sequence = spool->client->spools.forgotten_sequence;
    stream->file = file ? memory_string(file->name) : NULL;
    HASH_ADD(hh, spool->streams, chain, sizeof chain, stream);
    return stream;
}

struct spool_segment *spool_add_segment(struct spool *spool, const struct spool_segment_name *name)
{
    struct spool_segment *segment = memory_resize(NULL, sizeof *segment);
    *segment = (struct spool_segment){.name = *name, .start = spool->end, .dirty = true};
    DL_APPEND(spool->segments, segment);
    spool->new_names = true;
    return segment;
}

void spool_grow(struct spool *spool, uint64_t size)
{
    struct spool_segment *last = spool->segments->prev;
    last->size += size;
    last->dirty = true;
    spool->end += size;
    spool->client->spools.bytes += size;
}

void spool_free(struct spool *spool)
{
    assert(!spool->batches && !spool->waits && spool->fd < 0);
    struct client *client = spool->client;
    timer_cancel(&client->runtime->timers, &spool->tick);
    timer_cancel(&client->runtime->timers, &spool->send_timer);
    for (struct spool_segment *next; spool->segments; spool->segments = next) {
        next = spool->segments->next;
        free(spool->segments);
    }
    struct spool_stream *stream = spool->streams;
    HASH_CLEAR(hh, spool->streams);
    for (struct spool_stream *next; stream; stream = next) {
        next = stream->hh.next;
        free_stream(spool, stream);
    }
    budget_free(&spool->unloaded);
    ledger_remove(client->options.ledger, SAVED_SPOOL_END, spool->partition);
    HASH_DEL(client->spools.by_partition, spool);
    free(spool);
}

bool spool_partition_removed(const struct spool *spool)
{
    const struct metadata *metadata = spool->client->runtime->metadata;
    return spool->partition < metadata->next_partition_id &&
           !metadata_partition(metadata, spool->partition);
}

bool spool_has_outlet(const struct spool *spool)
{
    const struct client_partition *partition =
        client_partition_find(spool->client, spool->partition);
    if (spool->client->spools.shut_out)
        return true;
    if (!partition)
        return spool_partition_removed(spool);
    return nodeset_has(partition->runtime->host.linked, partition->protocol->leadership.leader);
}

void spool_end_wait(struct spool *spool, struct spool_wait *wait, const struct problem *problem)
{
    struct call *call = wait->call;
    bool fails = problem && wait->timeout != SPOOL_BRIEFLY;
    timer_cancel(&spool->client->runtime->timers, &wait->timer);
    assert(wait != spool->waits || wait->next || wait->prev == wait);
    DL_DELETE(spool->waits, wait);
    free(wait);
    if (fails)
        call_fail(call, problem);
    else
        call_finish(call, 0);
}

/* Ending a call may start or end others, so each round looks afresh. */
static struct spool_wait *first_over(const struct spool *spool)
{
    struct spool_wait *wait = spool->waits;
    while (wait && wait->place > spool->delivered)
        wait = wait->next;
    return wait;
}

static int explain_undelivered(int rc, struct problem *problem)
{
    problem_set(problem, rc, "some spooled lines of this file were not delivered");
    return problem_remedy(problem, "see .cluster/errors, which names their copy in lost+found");
}

int spool_explain_loss(const struct client *client, uint64_t chain, struct problem *problem)
{
    if (!rotation_chain_live(client->runtime->metadata, chain))
        return appender_explain_removal(problem);
    return explain_undelivered(-EIO, problem);
}

void spool_wake_blocked_writes(const struct spool *spool)
{
    struct client_partition *partition = client_partition_find(spool->client, spool->partition);
    if (partition && partition->producer.blocked)
        local_partition_wake(partition->local);
}

void spool_end_waits(struct spool *spool)
{
    for (struct spool_wait *wait; (wait = first_over(spool));) {
        struct problem problem;
        if (wait->rc == -ESTALE)
            appender_explain_removal(&problem);
        else if (wait->rc)
            explain_undelivered(wait->rc, &problem);
        spool_end_wait(spool, wait, wait->rc ? &problem : NULL);
    }
}

int spool_explain(const struct client *client, int rc, const char *action, struct problem *problem)
{
    bool full = rc == -ENOSPC || rc == -EDQUOT;
    problem_set(problem, full ? -ENOSPC : -EIO, "cannot %s the spool in %s: %s", action,
                text_escape(client->spools.directory).text, strerror(-rc));
    return problem_remedy(problem, full ? "free some space on that disk" : "check that disk");
}

void spool_report(const struct spool *spool, int rc, const char *action)
{
    struct problem problem;
    spool_explain(spool->client, rc, action, &problem);
    errors_add(spool->client->runtime, spool->partition, NULL, &problem);
}
